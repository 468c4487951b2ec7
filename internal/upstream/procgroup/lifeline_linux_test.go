package procgroup

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"
)

// start runs a script up to its first line of output. The function that it
// returns reads the rest, which ends when every process of the script has.
func start(t *testing.T, script string) (_ Group, rest func() string) {
	output, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	runtime.LockOSThread()
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdout, cmd.SysProcAttr = stdout, Attributes()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	group := Of(cmd.Process)
	t.Cleanup(func() {
		group.Kill()
		_, _ = cmd.Wait(), output.Close()
	})
	_, _ = stdout.Close(), output.SetDeadline(time.Now().Add(20*time.Second))
	lines := bufio.NewReader(output)
	if _, err := lines.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return group, func() string {
		text, err := io.ReadAll(lines)
		if err != nil {
			t.Errorf("a process lives on: %v", err)
		}
		return string(text)
	}
}

// The kernel closes a dead process's descriptors in an order of its own choosing.
func TestEitherEndOfALifelineKillsTheGroup(t *testing.T) {
	for name, swap := range map[string]bool{"read end": false, "write end": true} {
		t.Run(name, func(t *testing.T) {
			group, rest := start(t, `sleep 30 & echo; wait`)
			if line := &group.lifelines.own[0]; swap {
				line.read, line.write = line.write, line.read
			}
			group.lifelines.close()
			rest()
		})
	}
}

func TestKillReachesAGroupBelow(t *testing.T) {
	group, rest := start(t, `setsid sh -c 'echo; sleep 30'; exit`)
	group.Extend()
	group.Kill()
	rest()
}

func TestTerminateReachesAGroupBelow(t *testing.T) {
	group, rest := start(t, `setsid sh -c 'trap "echo tidied" TERM; (echo; exec sleep 30) & wait'; exit`)
	group.Extend()
	group.Terminate()
	if got := rest(); got != "tidied\n" {
		t.Errorf("got %q, want the output of the trap", got)
	}
}
