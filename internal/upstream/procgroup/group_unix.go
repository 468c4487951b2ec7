//go:build unix

package procgroup

import (
	"os"
	"syscall"
)

// Group is a process group.
type Group struct{ leader *os.Process }

// Of returns the group of a process that was started with [Attributes].
func Of(leader *os.Process) Group { return Group{leader} }

// Terminate asks all of the processes to end.
func (g Group) Terminate() { _ = syscall.Kill(-g.leader.Pid, syscall.SIGTERM) }

// Kill ends all of the processes. It is called once, last.
func (g Group) Kill() {
	_ = syscall.Kill(-g.leader.Pid, syscall.SIGKILL)
	_ = g.leader.Kill() // In case it has left its group.
}
