package mcptest

import (
	"context"
	"sync"
)

// session is one client's state: an MCP session, or a child process.
type session struct {
	id  string
	ctx context.Context
	end context.CancelFunc
	// stream carries every reply on SSE and stdio.
	stream wire
	// calls holds a cancel function, and asks a channel, by JSON-RPC id.
	calls, asks sync.Map
}

func (s *Server) newSession(life context.Context, stream wire) *session {
	n := &session{id: "s" + nextID(), stream: stream}
	n.ctx, n.end = context.WithCancel(life)
	return n
}

func (s *Server) remember(n *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[n.id] = n
}

func (s *Server) discard(n *session) {
	n.end()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, n.id)
}

func (s *Server) session(id string) *session {
	return locked(s, func() *session { return s.sessions[id] })
}

// listen has [Server.Notify] write to r until ctx ends.
func (s *Server) listen(ctx context.Context, r *Request) { s.listenAfter(ctx, r, func() {}) }

// listenAfter calls open once r is a listener, so that a client that has seen the
// stream open misses nothing.
func (s *Server) listenAfter(ctx context.Context, r *Request, open func()) {
	s.mu.Lock()
	s.listeners[r] = true
	s.mu.Unlock()
	open()
	<-ctx.Done()
	s.mu.Lock()
	delete(s.listeners, r)
	s.mu.Unlock()
}
