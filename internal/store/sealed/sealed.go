// Package sealed encrypts what passes through it to another store.
//
// A store compares fingerprints, so those are blinded and not encrypted. A record keeps
// the fingerprint of its claim for good, while its note may be sealed anew with another
// key. Each note therefore begins with "\x00F" and the id of the key that the claim was
// made with, unless there was none.
package sealed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/internal/seal"
	"github.com/toolpool/toolpool/internal/store"
)

// These come before a record's key in the place of a sealed value, and are part of the format.
const (
	asNote    = "note "
	asPayload = "payload "
	asHead    = "head "
	asBody    = "body "
	asSignal  = "signal "
	asStash   = "stash "
)

const claimKeyPrefix = "\x00F"

// restashTTL is how long a stashed value that cannot be opened waits for the right key.
const restashTTL = 10 * time.Minute

// Store implements [store.Store]. Without keys it seals nothing, and only keeps sealed
// records from being misread.
type Store struct {
	Backend
	keys   seal.Keys
	logger *slog.Logger
	// wrongKey is set if the backend needs a key that is not among keys.
	wrongKey atomic.Pointer[error]

	closing context.Context
	close   context.CancelFunc
	// mu keeps work from starting once Close waits for it.
	mu   sync.Mutex
	work sync.WaitGroup
}

// Claim implements [store.Store]. A record that it cannot open gives [store.ErrUnreadable].
func (s *Store) Claim(ctx context.Context, request store.Request) (store.Lease, *store.Outcome, error) {
	if err := s.wrongKey.Load(); err != nil {
		return nil, nil, unreadable(*err)
	}
	tried := s.keys.Sealing()
	lease, outcome, err := s.claimWith(ctx, tried, request)
	if err == nil || !s.mayBeRepeat(ctx, request.Key, err) {
		return lease, outcome, err
	}
	record, peekErr := s.Backend.Peek(ctx, request.Key, false)
	if peekErr != nil {
		return nil, nil, unreadable(peekErr)
	} else if record == nil { // It has just gone, or is still being written.
		return s.claimWith(ctx, tried, request)
	}
	claimKey, _ := splitNote(record.Note)
	if claimKey == tried {
		return nil, nil, err
	} else if err := s.keys.Check(claimKey); err != nil {
		return nil, nil, unreadable(err)
	}
	return s.claimWith(ctx, claimKey, request)
}

// mayBeRepeat reports whether a claim may have failed only because the same request has
// another fingerprint under another key. A backend that is full or down still answers
// the repeats that it recognises.
func (s *Store) mayBeRepeat(ctx context.Context, key string, err error) bool {
	refused := errors.Is(err, store.ErrFull) || errors.Is(err, store.ErrUnavailable) && !errors.Is(err, store.ErrUnsure)
	return errors.Is(err, store.ErrKeyReused) || refused && !s.keys.Empty() && s.Knows(ctx, key) == store.Yes
}

func (s *Store) claimWith(ctx context.Context, claimKey seal.ID, request store.Request) (store.Lease, *store.Outcome, error) {
	if s.sealsFor(claimKey) {
		request.Fingerprint = s.keys.Blind(claimKey, request.Key, request.Fingerprint)
		request.Note = s.sealNote(claimKey, request.Key, request.Note)
		request.Payload = s.keys.Seal(asPayload+request.Key, request.Payload)
	}
	held, outcome, err := s.Backend.Claim(ctx, request)
	if held != nil && s.sealsFor(claimKey) {
		held = &lease{held, s, request.Key, claimKey}
	}
	if outcome != nil {
		outcome, err = s.openOutcome(request.Key, outcome)
	}
	return held, outcome, err
}

func (s *Store) sealsFor(claimKey seal.ID) bool {
	return claimKey != seal.ID{} || s.keys.Sealing() != seal.ID{}
}

// Peek implements [store.Store].
func (s *Store) Peek(ctx context.Context, key string, withBody bool) (*store.Record, error) {
	stored, err := s.Backend.Peek(ctx, key, withBody)
	if stored == nil {
		return nil, err
	}
	var record store.Record
	if record.Note, err = s.openNote(key, stored.Note); err != nil {
		return nil, unreadable(err)
	}
	if stored.Outcome != nil {
		if record.Outcome, err = s.openOutcome(key, stored.Outcome); err != nil {
			return nil, err
		}
	}
	return &record, nil
}

// Payload implements [store.Store].
func (s *Store) Payload(ctx context.Context, key string) ([]byte, error) {
	stored, err := s.Backend.Payload(ctx, key)
	if stored == nil {
		return nil, err
	}
	payload, err := s.keys.Open(asPayload+key, stored)
	if err != nil {
		return nil, unreadable(err)
	}
	return payload, nil
}

// Signal implements [store.Store].
func (s *Store) Signal(ctx context.Context, key string, message []byte) error {
	return s.Backend.Signal(ctx, key, s.keys.Seal(asSignal+key, message))
}

// Stash implements [store.Store].
func (s *Store) Stash(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return s.Backend.Stash(ctx, key, s.keys.Seal(asStash+key, value), ttl)
}

// Take puts back a value that it cannot open.
func (s *Store) Take(ctx context.Context, key string) ([]byte, error) {
	stored, err := s.Backend.Take(ctx, key)
	if err != nil {
		return nil, err
	}
	value, err := s.keys.Open(asStash+key, stored)
	if err != nil {
		_ = s.Backend.Stash(context.WithoutCancel(ctx), key, stored, restashTTL) // If this fails, it is as if it had expired.
		return nil, fmt.Errorf("%w: a value cannot be opened: %w", store.ErrUnavailable, err)
	}
	return value, nil
}

// Close implements [store.Store].
func (s *Store) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.work.Wait()
	s.Backend.Close()
}

func (s *Store) inBackground(work func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Err() == nil {
		s.work.Go(work)
	}
}

func (s *Store) sealNote(claimKey seal.ID, key string, note []byte) []byte {
	if note = s.keys.Seal(asNote+key, note); claimKey == (seal.ID{}) {
		return note
	}
	return slices.Concat([]byte(claimKeyPrefix), claimKey[:], note)
}

func splitNote(stored []byte) (claimKey seal.ID, note []byte) {
	if rest, ok := bytes.CutPrefix(stored, []byte(claimKeyPrefix)); ok && len(rest) >= len(claimKey) {
		return seal.ID(rest), rest[len(claimKey):]
	}
	return seal.ID{}, stored
}

func (s *Store) openNote(key string, stored []byte) ([]byte, error) {
	if _, note := splitNote(stored); len(note) > 0 {
		return s.keys.Open(asNote+key, note)
	}
	return nil, nil
}

// openOutcome makes a copy, since the stored one is shared.
func (s *Store) openOutcome(key string, stored *store.Outcome) (_ *store.Outcome, err error) {
	outcome := *stored
	if outcome.Note, err = s.openNote(key, stored.Note); err == nil {
		outcome.Head, err = s.keys.Open(asHead+key, stored.Head)
	}
	if err == nil {
		outcome.Body, err = s.keys.Open(asBody+key, stored.Body)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	return &outcome, nil
}

func unreadable(cause error) error { return fmt.Errorf("%w: %w", store.ErrUnreadable, cause) }
