package valkey

import (
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// The methods in this file make the store an auth.Vault.

// oauthTTL is how long an OAuth record outlives its last use.
const oauthTTL = 365 * 24 * time.Hour

// Load returns an OAuth record, or nil if there is none.
func (s *Store) Load(_ context.Context, key string) ([]byte, error) {
	reply, err := s.link.run(loadScript, []string{recordName("oauth", key)}, millis(oauthTTL))
	return optional(reply), err
}

// Save replaces an OAuth record.
func (s *Store) Save(_ context.Context, key string, record []byte) error {
	_, err := s.link.run(saveScript, []string{recordName("oauth", key)}, string(record), millis(oauthTTL))
	return err
}

// Lock is renewed while it is held, and runs out if its holder vanishes.
func (s *Store) Lock(ctx context.Context, key string) (unlock func(), err error) {
	if err := s.beginTask(); err != nil {
		return nil, err
	}
	name, owner := []string{recordName("lock", key)}, rand.Text()
	lock := func() (bool, error) {
		reply, err := s.link.run(lockScript, name, owner, millis(s.timing.lease+s.timing.grace))
		return len(reply) > 0, err
	}
	if err := s.awaitLock(ctx, lock); err != nil {
		s.endTask()
		return nil, err
	}

	release, released := make(chan struct{}), make(chan struct{})
	go func() {
		defer s.endTask()
		defer close(released)
		s.renewUntil(release, func() error {
			_, err := lock()
			return err
		})
		if isClosed(release) {
			_, _ = s.link.run(unlockScript, name, owner) // If this fails, the lock runs out.
		}
	}()
	return sync.OnceFunc(func() {
		close(release)
		<-released
	}), nil
}

func (s *Store) awaitLock(ctx context.Context, lock func() (bool, error)) error {
	for start := time.Now(); ; {
		if locked, err := lock(); locked || err != nil {
			return err
		}
		if err := s.poll(ctx, start); err != nil {
			return err
		}
	}
}
