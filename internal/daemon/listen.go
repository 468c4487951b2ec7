package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"time"
)

// DefaultAddress is where the service listens, and its clients look, by default.
const DefaultAddress = "127.0.0.1:50051"

// SplitAddress turns HOST:PORT, unix:PATH or unix://PATH into the arguments of
// [net.Dial].
func SplitAddress(address string) (network, target string, err error) {
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		if path = strings.TrimPrefix(path, "//"); path != "" {
			return "unix", path, nil
		}
	} else if _, port, err := net.SplitHostPort(address); err == nil && port != "" && !strings.Contains(address, "/") {
		return "tcp", address, nil
	}
	return "", "", fmt.Errorf("the address %q is neither HOST:PORT nor unix:PATH", address)
}

// addressOf is the listener's address in the form that [SplitAddress] takes.
func addressOf(listener net.Listener) string {
	if addr, ok := listener.Addr().(*net.UnixAddr); ok {
		return "unix:" + addr.Name
	}
	return listener.Addr().String()
}

// resolve refuses an address that other machines can reach, unless allowPublic.
func resolve(address string, allowPublic bool) (net.Addr, error) {
	network, target, err := SplitAddress(address)
	if err != nil {
		return nil, err
	}
	if network == "unix" {
		return &net.UnixAddr{Net: network, Name: target}, nil
	}
	addr, err := net.ResolveTCPAddr(network, target)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	if !allowPublic && !addr.IP.IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address and no callers are configured, "+
			"so anyone who can reach it could run tools; add callers to the configuration, or pass --insecure", address)
	}
	return addr, nil
}

func listen(address string, allowPublic bool) (net.Listener, error) {
	addr, err := resolve(address, allowPublic)
	if err != nil {
		return nil, err
	}
	if addr.Network() == "tcp" {
		return net.Listen("tcp", addr.String())
	}
	if err := removeStaleSocket(addr.String()); err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	return listenPrivately(addr.String())
}

// removeStaleSocket removes what a killed process left at path, and nothing else.
func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode()&fs.ModeSocket == 0 {
		return errors.New("the file exists and is not a socket")
	}
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		_ = conn.Close()
		return errors.New("another process is listening there")
	}
	if !errors.Is(err, errRefused) {
		return err
	}
	return os.Remove(path)
}
