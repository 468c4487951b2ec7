//go:build unix

package faulttest

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// underShell runs the fake as a grandchild. The script names it as "$@".
func (r *rig) underShell(script string) {
	r.config.Command = "sh"
	r.config.Args = append([]string{"-c", script, "sh", r.fake.Command}, r.fake.Args...)
}

func TestAStubbornChildIsEndedAndReaped(t *testing.T) {
	r := newRig(t, stdio)
	r.fake.OnSpawn((*mcptest.Process).Linger)
	r.start()
	r.shutdown(patience)
	if err := syscall.Kill(r.child().PID, 0); !errors.Is(err, syscall.ESRCH) {
		r.Errorf("the child is still there after Shutdown: %v", err)
	}
}

func TestAGrandchildEndsWithItsSession(t *testing.T) {
	table(t, kinds{"stdio": stdio}, map[string]func(*rig){
		"shutdown":  func(r *rig) { r.shutdown(patience) },
		"reconnect": (*rig).reconnect,
	}, func(r *rig, end func(*rig)) {
		r.underShell(`"$@"; exit`)
		r.fake.OnSpawn((*mcptest.Process).Linger)
		r.start()
		grandchild := r.child()
		end(r)
		r.until("the grandchild is gone", grandchild.Exited)
	})
}

func TestAGrandchildGetsTimeToActOnSIGTERM(t *testing.T) {
	r := newRig(t, stdio)
	r.config.Env = map[string]string{"NOTE": filepath.Join(r.TempDir(), "tidied")}
	// The outer shell dies of the signal at once.
	r.underShell(`(trap 'sleep 0.05; : >"$NOTE"; exit' TERM; "$@"; sleep 60); exit`)
	r.start()
	r.shutdown(patience)
	_, err := os.Stat(r.config.Env["NOTE"])
	r.must(err)
}

func TestAChildGetsItsOwnEnvironmentAndNotOurs(t *testing.T) {
	t.Setenv("FAULTTEST_PRIVATE", "ours")
	r := newSerialRig(t, stdio)
	r.config.Env = map[string]string{"COLOUR": "red"}
	r.underShell(`echo "[$COLOUR] [$FAULTTEST_PRIVATE] [${PATH:+path}]" >&2; exec "$@"`)
	r.start()
	r.until("stderr is shown", func() bool { return r.detail().GetStderrTail() != "" })
	r.contains(r.detail().GetStderrTail(), "[red] [] [path]")
}
