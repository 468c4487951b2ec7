package auth

import (
	"context"
	"errors"
	"sync"
)

// ClosingVault lets a shutdown wait for the refreshes that are under way: each
// has spent its refresh token, and must save the next.
type ClosingVault struct {
	Vault
	mu      sync.Mutex
	closed  bool
	holders sync.WaitGroup
}

// Lock fails after Close.
func (v *ClosingVault) Lock(ctx context.Context, key string) (func(), error) {
	unlock, err := v.Vault.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	if !v.admit() {
		unlock()
		return nil, errors.New("toolpool is shutting down")
	}
	return func() {
		unlock()
		v.holders.Done()
	}, nil
}

func (v *ClosingVault) admit() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.closed {
		v.holders.Add(1)
	}
	return !v.closed
}

// Close returns when no lock is held. The holders' own timeouts bound the wait.
func (v *ClosingVault) Close() {
	v.mu.Lock()
	v.closed = true
	v.mu.Unlock()
	v.holders.Wait()
}
