//go:build valkey

package valkey

import (
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/store/memory"
	"github.com/toolpool/toolpool/internal/testing/valkeytest"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

// testTiming shortens the lease, and leaves a loaded machine time to renew it.
var testTiming = timing{
	lease: time.Second, grace: 2 * time.Second, renew: 100 * time.Millisecond,
	timeout: 3 * time.Second, retry: 20 * time.Millisecond, ping: 100 * time.Millisecond, tick: 20 * time.Millisecond,
}

const password = valkeytest.Password

// startValkey also makes the test parallel.
func startValkey(t *testing.T, args ...string) *valkeytest.Server {
	t.Parallel()
	return valkeytest.Start(t, args...)
}

// eachProgram runs a test against Valkey, and against the Redis 6.2 that the
// Makefile installs, which words the errors of scripts differently.
func eachProgram(t *testing.T, test func(*testing.T, *valkeytest.Server)) {
	t.Parallel()
	t.Run("valkey", func(t *testing.T) { test(t, startValkey(t)) })
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		test(t, valkeytest.StartProgram(t, "../../../.tools/redis/bin/redis-server"))
	})
}

// replica opens the store at addr, which is the server's own or a relay's.
func replica(t *testing.T, addr string) *Store {
	s := newStore(endpoint{addr: addr, password: password}, testTiming, memory.DefaultSize, new(logBuffer).logger())
	t.Cleanup(s.Close)
	awaitLink(t, s, true)
	return s
}

func awaitLink(t *testing.T, s *Store, up bool) {
	t.Helper()
	wait.Until(t, "the link", func() bool { return (s.link.current.Load() != nil) == up })
}

// awaitIdle waits until s has nothing left to write.
func awaitIdle(t *testing.T, s *Store) {
	t.Helper()
	wait.Until(t, "background writes", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.tasks == 0
	})
}
