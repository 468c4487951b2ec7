package daemon

import (
	"testing"

	"go.uber.org/goleak"
)

// The service as a whole is tested through its command line, in internal/cli.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}
