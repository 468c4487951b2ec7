// Package wait polls for what real sockets and processes do in their own time.
// To show that something does not happen, use testing/synctest instead.
package wait

import (
	"testing"
	"time"
)

// Patience bounds a wait on a busy machine. Only a failing test uses it up.
const Patience = time.Minute

// Until fails the test unless condition comes true within [Patience].
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !Within(Patience, condition) {
		t.Fatalf("gave up waiting: %s", what)
	}
}

// Within reports whether condition comes true within limit.
func Within(limit time.Duration, condition func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
