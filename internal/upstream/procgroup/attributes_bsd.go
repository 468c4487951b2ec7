//go:build unix && !linux

package procgroup

import "syscall"

// Attributes make a new process the leader of a group.
func Attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
