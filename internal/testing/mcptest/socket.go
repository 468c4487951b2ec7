package mcptest

import (
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"
)

// Start returns a server on a loopback port, and closes it when the test ends.
// For stdio, Command is the test binary, which then acts as a relay to that port.
func Start(t testing.TB, opts Options) *Server {
	t.Helper()
	s := New(opts)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := l.Addr().String()
	if opts.Transport == Stdio {
		if s.Command, err = os.Executable(); err != nil {
			t.Fatal(err)
		}
		s.Args = []string{relayFlag, addr}
		var accepting sync.WaitGroup
		accepting.Go(func() { s.acceptChildren(l) })
		t.Cleanup(func() {
			_ = l.Close()
			accepting.Wait()
			s.Close()
		})
		return s
	}
	s.URL = "http://" + addr + "/mcp"
	s.socket = &socket{t: t, addr: addr, handler: s}
	pin(t, l)
	s.socket.serve(l)
	t.Cleanup(s.Close)
	return s
}

// pin holds a connection on l's port until the test ends, so that the system
// gives the port to nobody else while the server is down.
func pin(t testing.TB, l net.Listener) {
	near, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
}

// socket is an HTTP listener that can close and open again.
type socket struct {
	t       testing.TB
	addr    string
	handler http.Handler

	mu      sync.Mutex
	server  *http.Server
	serving sync.WaitGroup
}

func (k *socket) serve(l net.Listener) {
	server := &http.Server{Handler: k.handler, ReadHeaderTimeout: time.Minute}
	k.server = server
	k.serving.Go(func() { _ = server.Serve(l) })
}

func (k *socket) open() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.server != nil {
		return
	}
	// A child that is being started holds a copy of the old listener for a moment.
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		l, err := net.Listen("tcp", k.addr)
		if err == nil {
			k.serve(l)
			return
		}
		if time.Now().After(deadline) {
			k.t.Errorf("mcptest: %v", err)
			return
		}
	}
}

func (k *socket) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.server != nil {
		_ = k.server.Close()
		k.serving.Wait()
		k.server = nil
	}
}
