package procgroup

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Group is a job object. Its processes end when its handle is closed, which
// Windows also does when toolpool is killed.
type Group struct {
	leader *os.Process
	job    windows.Handle
}

// Attributes make a new process the leader of a group.
func Attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

// Of returns the group of a process that was started with [Attributes]. It falls
// back to the leader alone if no job can be made.
func Of(leader *os.Process) Group {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return Group{leader: leader}
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, _ = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	_ = leader.WithHandle(func(handle uintptr) {
		_ = windows.AssignProcessToJobObject(job, windows.Handle(handle))
	})
	return Group{leader: leader, job: job}
}

// Extend has nothing to do, since a job holds every descendant.
func (Group) Extend() {}

// Terminate asks all of the processes to end.
func (g Group) Terminate() {
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(g.leader.Pid))
}

// Kill ends all of the processes. It is called once, last.
func (g Group) Kill() {
	_ = g.leader.Kill()
	if g.job != 0 {
		_ = windows.CloseHandle(g.job)
	}
}
