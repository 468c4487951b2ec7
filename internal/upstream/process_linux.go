package upstream

import (
	"errors"

	"golang.org/x/sys/unix"
)

// unreadInput returns how many bytes the dead process left in its stdin. The
// requests among them cannot have started, so they are safe to send again.
func (p *process) unreadInput() (unread int) {
	conn, err := p.stdin.SyscallConn()
	if err != nil {
		return 0
	}
	_ = conn.Control(func(fd uintptr) {
		// POLLERR proves that no descendant is left who could still read them.
		const waitMillis = 100
		fds := []unix.PollFd{{Fd: int32(fd)}}
		_, err := unix.Poll(fds, waitMillis)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(fds, waitMillis)
		}
		if fds[0].Revents&unix.POLLERR != 0 {
			unread, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		}
	})
	return unread
}

// widenOutput lets a child write a long line in fewer turns. It is not done for
// every child, since a user's pipes share one allowance of memory.
func (p *process) widenOutput() {
	const size = 1 << 20
	if conn, err := p.stdout.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) }) // It works without.
	}
}
