// Package long keeps the tests that take seconds out of a short run.
package long

import "testing"

// Test skips t under -short. `make test-long` runs it.
func Test(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped under -short")
	}
}
