//go:build unix

package upstream

import (
	"os"
	"syscall"
)

// group is a process group.
type group struct{ leader *os.Process }

func newGroup(leader *os.Process) group { return group{leader} }

func (g group) terminate() { _ = syscall.Kill(-g.leader.Pid, syscall.SIGTERM) }

func (g group) kill() {
	_ = syscall.Kill(-g.leader.Pid, syscall.SIGKILL)
	_ = g.leader.Kill() // In case it has left its group.
}
