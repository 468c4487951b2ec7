package harness

import (
	"os/exec"
	"testing"
)

// Serve starts toolpool for the length of a test, and shows its log if the test
// fails. Unless the test has ended it, toolpool has to stop cleanly.
func Serve(t testing.TB, opts Options) *Toolpool {
	t.Helper()
	tp, err := Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ended := tp.ended()
		if err := tp.Stop(); err != nil && !ended {
			t.Errorf("stopping toolpool: %v", err)
		}
		tp.showIfFailed(t)
	})
	return tp
}

// Run starts cmd for the length of a test, and shows its output if the test fails.
func Run(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := StartProcess(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Kill()
		p.showIfFailed(t)
	})
	return p
}

// MustExpect is [Process.Expect] for a test.
func (p *Process) MustExpect(t testing.TB, pattern string) []string {
	t.Helper()
	match, err := p.Expect(t.Context(), pattern)
	if err != nil {
		t.Fatal(err)
	}
	return match
}

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *Process) showIfFailed(t testing.TB) {
	if t.Failed() {
		t.Logf("output of %s:\n%s", p.cmd, p.Output())
	}
}
