// Package valkeytest runs a real Valkey for a test, and a network that can fail.
package valkeytest

import (
	"math/rand/v2"
	"net"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/toolpool/toolpool/internal/testing/testlog"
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
	var output testlog.Buffer
	process.Stdout, process.Stderr = &output, &output
	process.WaitDelay = time.Second // A child of the server may keep the pipe open.
	starting.Lock()
	err := process.Start()
	starting.Unlock()
	if err != nil {
		s.t.Fatal(err)
	}
	s.process = process
	if !wait.Within(wait.Patience, func() bool { return s.Try("DBSIZE").Error() == nil }) {
		s.t.Fatalf("%s does not answer:\n%s", s.command[0], output.String())
	}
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

// starting keeps FreePort and the start of a server apart. Until a child has
// loaded its program it holds all our sockets, and so would keep the port busy.
var starting sync.Mutex

// FreePort returns a loopback port that stays free for the test, even while its
// server is down. It lies below the ports that the system hands out, and a UDP
// socket on it keeps other tests away.
func FreePort(t testing.TB) string {
	starting.Lock()
	defer starting.Unlock()
	for range 100 {
		port := strconv.Itoa(20000 + rand.IntN(12000))
		reservation, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		t.Cleanup(func() { reservation.Close() })
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			listener.Close()
			return port
		}
	}
	t.Fatal("no loopback port is free")
	return ""
}

// Listen returns a listener on a loopback port.
func Listen(t testing.TB) (_ net.Listener, port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
