// Package valkeytest runs a real Valkey for a test, and a network that can fail.
package valkeytest

import (
	"net"
	"os/exec"
	"strconv"
	"sync"
	"testing"

	"github.com/valkey-io/valkey-go"

	"github.com/toolpool/toolpool/internal/testing/wait"
)

// Password is that of every server.
const Password = "hunter2"

// Server listens on a loopback port and keeps its data in a temporary folder.
type Server struct {
	Addr string

	t       testing.TB
	command []string
	process *exec.Cmd
}

// Start runs the valkey-server on PATH with more arguments, until the test ends.
func Start(t testing.TB, args ...string) *Server { return StartProgram(t, "valkey-server", args...) }

// StartProgram is Start for a compatible program, such as redis-server.
func StartProgram(t testing.TB, program string, args ...string) *Server {
	port := FreePort(t)
	s := &Server{t: t, Addr: "127.0.0.1:" + port, command: append([]string{
		program, "--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir(), "--requirepass", Password,
		"--save", "", "--appendonly", "yes", "--appendfsync", "no",
	}, args...)}
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// URL is the server's address as the store setting takes it.
func (s *Server) URL() string { return "redis://:" + Password + "@" + s.Addr }

// Restart kills the server if it runs, starts it again, and waits until it answers.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	process := exec.Command(s.command[0], s.command[1:]...)
	if err := process.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.process = process
	wait.Until(s.t, s.command[0]+" answers", func() bool { return s.Try("DBSIZE").Error() == nil })
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Try sends one command on a new connection.
func (s *Server) Try(command ...string) valkey.ValkeyResult {
	client, err := valkey.NewClient(valkey.ClientOption{
		InitAddress: []string{s.Addr}, Password: Password, ForceSingleClient: true, DisableCache: true,
	})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return valkey.NewErrorResult(err)
	}
	return client.Do(s.t.Context(), client.B().Arbitrary(command...).Build())
}

// Do is Try for a command that has to work.
func (s *Server) Do(command ...string) valkey.ValkeyResult {
	s.t.Helper()
	reply := s.Try(command...)
	if err := reply.Error(); err != nil {
		s.t.Fatalf("%s: %v", command[0], err)
	}
	return reply
}

var usedPorts sync.Map

// Listen never returns a port twice, since a test's server may be away from its own.
func Listen(t testing.TB) (_ net.Listener, port string) {
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
		if _, used := usedPorts.LoadOrStore(port, true); !used {
			return listener, port
		}
		listener.Close()
	}
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(t testing.TB) string {
	listener, port := Listen(t)
	listener.Close()
	return port
}
