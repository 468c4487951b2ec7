//go:build unix

package procgroup

import (
	"os"
	"syscall"
)

// Group is a process group.
type Group struct {
	leader    *os.Process
	lifelines *lifelines
}

// Of returns the group of a process that was started with [Attributes].
func Of(leader *os.Process) Group { return Group{leader, newLifelines(leader.Pid)} }

// Extend takes in the process groups that the leader's descendants lead by now,
// for a launcher such as timeout or setsid starts its program in a new one. Only
// the first call has an effect, and only on Linux.
func (g Group) Extend() { g.lifelines.extend(g.leader.Pid) }

// Terminate asks all of the processes to end.
func (g Group) Terminate() {
	_ = syscall.Kill(-g.leader.Pid, syscall.SIGTERM)
	g.lifelines.terminateExtensions()
}

// Kill ends all of the processes. It is called once, last.
func (g Group) Kill() {
	_ = syscall.Kill(-g.leader.Pid, syscall.SIGKILL)
	_ = g.leader.Kill() // In case it has left its group.
	g.lifelines.close()
}
