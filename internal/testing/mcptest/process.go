package mcptest

import (
	"bufio"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
)

// Process is a child of a stdio server. It obeys its orders in sequence.
type Process struct {
	PID  int
	gone chan struct{}

	mu     sync.Mutex
	orders *gob.Encoder
}

// OnSpawn has f run for each new child before it reads its stdin. Nil clears it.
func (s *Server) OnSpawn(f func(*Process)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onSpawn = f
}

// Processes returns every child that was started, oldest first.
func (s *Server) Processes() []*Process {
	return locked(s, func() []*Process { return slices.Clone(s.processes) })
}

// Exit makes the child exit.
func (p *Process) Exit(code int) { p.order(order{Verb: exit, Code: code}) }

// Stdout makes the child write text to its stdout, with no newline added.
func (p *Process) Stdout(text string) { p.order(order{Verb: writeStdout, Data: []byte(text)}) }

// Stderr makes the child write text to its stderr, with no newline added.
func (p *Process) Stderr(text string) { p.order(order{Verb: writeStderr, Data: []byte(text)}) }

// StopReading makes the child leave its stdin unread, but for one last read.
func (p *Process) StopReading() { p.order(order{Verb: stopReading}) }

// Linger makes the child ignore SIGTERM, SIGINT and the end of its stdin.
func (p *Process) Linger() { p.order(order{Verb: linger}) }

// Exited reports whether the child has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.gone:
		return true
	default:
		return false
	}
}

func (p *Process) order(o order) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.orders.Encode(o)
}

func (p *Process) drop() { p.Exit(3) }

func (p *Process) send(message io.Reader, _ bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = io.Copy(stdout{p.orders}, io.MultiReader(message, strings.NewReader("\n")))
}

type stdout struct{ orders *gob.Encoder }

func (w stdout) Write(data []byte) (int, error) {
	return len(data), w.orders.Encode(order{Verb: writeStdout, Data: data})
}

func (s *Server) acceptChildren(l net.Listener) {
	var children sync.WaitGroup
	for {
		conn, err := l.Accept()
		if err != nil {
			s.Down()
			children.Wait()
			return
		}
		children.Go(func() { s.serveChild(conn) })
	}
}

// serveChild reads a relay's process id, and then what it reads from its stdin.
func (s *Server) serveChild(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	p := &Process{gone: make(chan struct{}), orders: gob.NewEncoder(conn)}
	defer close(p.gone)
	lines := bufio.NewReader(conn)
	if _, err := fmt.Fscanln(lines, &p.PID); err != nil {
		return
	}
	s.mu.Lock()
	s.processes = append(s.processes, p)
	life, onSpawn := s.life, s.onSpawn
	s.mu.Unlock()
	if life.Err() != nil {
		return
	}
	defer context.AfterFunc(life, func() { _ = conn.Close() })()

	n := s.newSession(life, p)
	defer s.discard(n)
	if onSpawn != nil {
		onSpawn(p)
	}
	p.order(order{Verb: startReading})
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		r := s.newRequest(n, p, line)
		r.Session, r.Process = n.id, p
		s.running.Go(func() { s.dispatch(r) })
	}
}
