package auth

import (
	"context"
	"encoding/json"
	"time"

	"github.com/toolpool/toolpool/internal/seal"
)

const (
	// sealedFormat is above recordFormat, so that a release without store_key takes a
	// sealed record for a newer one and leaves it alone.
	sealedFormat = 2
	// asToken comes before a record's key in the place of a sealed value.
	asToken = "token "
	// resealWait bounds how long a read waits for the lock, to seal a record anew.
	resealWait = time.Second
)

type sealedRecord struct {
	Format int    `json:"format"`
	Sealed []byte `json:"sealed"`
}

// Sealed encrypts the records of a vault. A record that it cannot open is an error of
// Load, and so is never replaced.
func Sealed(vault Vault, keys seal.Keys) Vault { return sealedVault{vault, keys} }

type sealedVault struct {
	Vault
	keys seal.Keys
}

// Load also brings the record under the key that seals now, since a token that does not
// expire would never be saved again.
func (v sealedVault) Load(ctx context.Context, key string) ([]byte, error) {
	record, outdated, err := v.open(ctx, key)
	if outdated {
		ctx, cancel := context.WithTimeout(ctx, resealWait)
		defer cancel()
		if unlock, err := v.Lock(ctx, key); err == nil {
			unlock()
		}
	}
	return record, err
}

// Lock seals an outdated record anew, which is safe only under the lock.
func (v sealedVault) Lock(ctx context.Context, key string) (func(), error) {
	unlock, err := v.Vault.Lock(ctx, key)
	if err == nil && !v.keys.Empty() {
		if record, outdated, _ := v.open(ctx, key); outdated {
			_ = v.Save(ctx, key, record) // It still opens, and the next read tries again.
		}
	}
	return unlock, err
}

func (v sealedVault) Save(ctx context.Context, key string, record []byte) error {
	if v.keys.Sealing() != (seal.ID{}) && len(record) > 0 {
		record, _ = json.Marshal(sealedRecord{sealedFormat, v.keys.Seal(asToken+key, record)}) // A plain struct always encodes.
	}
	return v.Vault.Save(ctx, key, record)
}

func (v sealedVault) open(ctx context.Context, key string) (record []byte, outdated bool, err error) {
	if record, err = v.Vault.Load(ctx, key); err != nil || len(record) == 0 {
		return record, false, err
	}
	var stored sealedRecord
	switch err := json.Unmarshal(record, &stored); {
	case err == nil && stored.Format == recordFormat:
		return record, v.keys.Sealing() != seal.ID{}, nil
	case err != nil || stored.Format != sealedFormat || stored.Sealed == nil: // decodeRecord says what is wrong.
		return record, false, nil
	}
	record, err = v.keys.Open(asToken+key, stored.Sealed)
	return record, err == nil && seal.KeyOf(stored.Sealed) != v.keys.Sealing(), err
}
