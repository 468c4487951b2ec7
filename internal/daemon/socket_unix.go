//go:build unix

package daemon

import (
	"net"
	"syscall"
)

const errRefused = syscall.ECONNREFUSED

// listenPrivately creates a socket of mode 0600. A chmod afterwards would leave
// a moment for others to connect. The umask belongs to the whole process, so
// this must run before any child is started.
func listenPrivately(path string) (net.Listener, error) {
	defer syscall.Umask(syscall.Umask(0o177))
	return net.Listen("unix", path)
}
