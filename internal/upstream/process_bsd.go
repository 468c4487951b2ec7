//go:build unix && !linux

package upstream

import "syscall"

func groupAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// unreadInput cannot be known here, so all that was written counts as read.
func (*process) unreadInput() int { return 0 }
