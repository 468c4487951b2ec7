package cli

import (
	"syscall"
	"testing"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

func TestNoChildOutlivesSIGKILL(t *testing.T) {
	t.Parallel()
	fake := mcptest.Start(t, mcptest.Options{Transport: mcptest.Stdio})
	fake.OnSpawn((*mcptest.Process).Linger)
	s := serveFake(t, fake)
	s.dial().awaitState(t, "fake", "READY")
	s.signal(syscall.SIGKILL)
	for _, child := range fake.Processes() {
		wait.Until(t, "the child has ended", child.Exited)
	}
}
