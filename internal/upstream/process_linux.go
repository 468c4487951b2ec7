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
