package sealed

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/toolpool/toolpool/internal/pause"
	"github.com/toolpool/toolpool/internal/seal"
	"github.com/toolpool/toolpool/internal/store"
)

const (
	// checkWait is how long a start waits for the check of the key.
	checkWait = time.Second
	// checkPause is the time between checks while the backend is unavailable.
	checkPause = 200 * time.Millisecond
)

// Backend is a store that outlives the process. It remembers which key the latest
// process sealed with, so that a wrong one is found at the start.
type Backend interface {
	store.Store
	// KeyID returns what SetKeyID was last given, or "".
	KeyID() (string, error)
	SetKeyID(id string) error
}

// Open fails, and closes the backend, if that needs a key which is not among keys. It
// writes nothing. A backend that is unavailable is checked when it is back.
func Open(backend Backend, keys seal.Keys, logger *slog.Logger) (*Store, error) {
	s := &Store{Backend: backend, keys: keys, logger: logger}
	s.closing, s.close = context.WithCancel(context.Background())
	tried := make(chan struct{})
	s.inBackground(func() {
		_, _ = s.checkKey() // It sets wrongKey.
		close(tried)
	})
	pause.For(tried, checkWait)
	if err := s.wrongKey.Load(); err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot use the store: %w", *err)
	}
	return s, nil
}

// Hold also records which key seals from now on. A process that only looks, as
// toolpool check does, never calls it.
func (s *Store) Hold(h store.Holder) {
	tried := make(chan struct{})
	s.inBackground(func() {
		done := s.recordKey()
		for close(tried); !done && pause.For(s.closing.Done(), checkPause); {
			done = s.recordKey()
		}
	})
	if !s.keys.Empty() {
		pause.For(tried, checkWait)
	}
	s.Backend.Hold(holder{h, s})
}

func (s *Store) recordKey() (done bool) {
	last, err := s.checkKey()
	switch id := s.keys.Sealing(); {
	case errors.Is(err, seal.ErrCannotOpen):
		s.logger.Error("the store cannot be used, so keyed and started calls are refused", "error", err)
		return true
	case err != nil || id == last:
		return err == nil
	default:
		return s.SetKeyID(hex.EncodeToString(id[:])) == nil
	}
}

func (s *Store) checkKey() (last seal.ID, _ error) {
	text, err := s.KeyID()
	if err != nil {
		return last, err
	}
	if id, _ := hex.DecodeString(text); len(id) == len(last) { // Anything else names no key.
		last = seal.ID(id)
	}
	if err = s.keys.Check(last); err != nil {
		s.wrongKey.Store(&err)
	}
	return last, err
}
