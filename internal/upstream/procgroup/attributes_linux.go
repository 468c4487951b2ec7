package procgroup

import "syscall"

// Attributes make a new process the leader of a group. Linux kills it when the
// thread that started it ends, so lock that thread until the process has ended.
func Attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
