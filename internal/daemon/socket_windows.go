package daemon

import (
	"net"

	"golang.org/x/sys/windows"
)

const errRefused = windows.WSAECONNREFUSED

// listenPrivately creates a socket with the access list of its folder.
func listenPrivately(path string) (net.Listener, error) {
	return net.Listen("unix", path)
}
