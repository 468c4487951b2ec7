package auth

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
)

// document is a record in the vault that all users of a server share. It holds nothing
// that cannot be made again, so one that is damaged counts as empty.
type document[T any] struct {
	vault Vault
	key   string
}

type envelope[T any] struct {
	Format  int `json:"format"`
	Content T   `json:"content"`
}

// edit lets change work on the content while no other process can, and saves it unless change fails.
func (d document[T]) edit(ctx context.Context, change func(*T) error) error {
	unlock, err := d.vault.Lock(ctx, d.key)
	if err != nil {
		return d.failed("locked", err)
	}
	defer unlock()
	data, err := d.vault.Load(ctx, d.key)
	if err != nil {
		return d.failed("read", err)
	}
	var stored envelope[T]
	if err := json.Unmarshal(data, &stored); stored.Format > recordFormat {
		return fmt.Errorf("the stored record %s %w", d.key, errNewerFormat)
	} else if err != nil || stored.Format != recordFormat {
		stored = envelope[T]{Format: recordFormat}
	}
	before := stored.encode()
	if err := change(&stored.Content); err != nil {
		return err
	}
	switch after := stored.encode(); {
	case bytes.Equal(before, after):
		return nil
	case len(after) > maxSharedBytes:
		return d.failed("saved", fmt.Errorf("it has %d bytes, and the limit is %d", len(after), maxSharedBytes))
	default:
		return d.failed("saved", d.vault.Save(ctx, d.key, after))
	}
}

// maxSharedBytes leaves room for the encryption within what a vault reads.
const maxSharedBytes = maxRecordBytes / 2

func (e *envelope[T]) encode() []byte {
	data, _ := json.Marshal(e) // strings, and times that were decoded or are near now
	return data
}

func (d document[T]) failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	return temporary(fmt.Errorf("the stored record %s cannot be %s: %w", d.key, verb, err))
}
