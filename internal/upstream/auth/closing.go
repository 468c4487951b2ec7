package auth

import (
	"context"
	"sync"
)

// ClosingVault lets a shutdown wait for the refreshes that are under way: each
// has spent its refresh token, and must save the next.
type ClosingVault struct {
	Vault
	shutdown *shutdown

	mu      sync.Mutex
	closed  bool
	holders sync.WaitGroup
}

// NewClosingVault returns vault with the means to shut down the Sources that use it.
func NewClosingVault(vault Vault) *ClosingVault {
	return &ClosingVault{Vault: vault, shutdown: newShutdown()}
}

// Lock fails after Close.
func (v *ClosingVault) Lock(ctx context.Context, key string) (func(), error) {
	unlock, err := v.Vault.Lock(ctx, key)
	if err != nil {
		return nil, err
	}
	if !v.admit() {
		unlock()
		return nil, errShuttingDown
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

// Drain says that a shutdown has begun. Requests then wait only briefly for a token.
func (v *ClosingVault) Drain() { v.shutdown.drain() }

// Close ends the work that is under way, and returns when no lock is held.
func (v *ClosingVault) Close() {
	v.mu.Lock()
	v.closed = true
	v.mu.Unlock()
	v.shutdown.close()
	v.holders.Wait()
}
