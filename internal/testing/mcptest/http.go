package mcptest

import (
	"cmp"
	"context"
	"io"
	"net/http"
)

const sessionHeader = "Mcp-Session-Id"

// ServeHTTP serves the MCP endpoint on every path. To break a connection it
// panics with [http.ErrAbortHandler], as net/http prescribes.
func (s *Server) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	life, up := s.enter()
	if !up {
		panic(http.ErrAbortHandler)
	}
	defer s.running.Done()
	body, err := io.ReadAll(req.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	x := &exchange{w: w, life: life, alwaysStream: s.opts.Transport != HTTP, done: make(chan struct{})}
	r := s.newHTTPRequest(life, x, req, body)

	// The handler may outlive the exchange: SSE answers on another one, and a
	// lost connection is not a cancellation before 2026-07-28.
	s.running.Go(func() {
		s.dispatch(r)
		x.finish(r.isCall() && r.wire == x)
	})
	select {
	case <-x.done:
	case <-life.Done():
		x.drop()
	case <-req.Context().Done():
		x.drop()
		if s.opts.Stateless || req.Method == http.MethodGet {
			r.cancel()
		}
	}
	if x.wasDropped() {
		panic(http.ErrAbortHandler)
	}
}

func (s *Server) newHTTPRequest(life context.Context, x *exchange, req *http.Request, body []byte) *Request {
	id := cmp.Or(req.Header.Get(sessionHeader), req.URL.Query().Get("session"))
	n := cmp.Or(s.session(id), &session{ctx: life})
	r := s.newRequest(n, cmp.Or(n.stream, wire(x)), body)
	r.Session, r.HTTP, r.exchange = id, req, x
	if req.Method != http.MethodPost {
		r.Method = req.Method
	}
	return r
}

// admitHTTP serves the transport's part, and reports whether a message is left.
func (r *Request) admitHTTP() bool {
	s, method := r.server, r.HTTP.Method
	sse := s.opts.Transport == SSE
	switch {
	case sse && method == http.MethodGet:
		r.serveEventStream()
	case sse && r.Session == "", s.opts.Stateless && method != http.MethodPost:
		r.Status(http.StatusMethodNotAllowed, "Method Not Allowed")
	case s.opts.Stateless, r.Session == "" && r.Method == "initialize":
		return true
	case r.Session == "":
		r.Status(http.StatusBadRequest, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`)
	case s.session(r.Session) == nil:
		r.rejectSession()
	case method == http.MethodGet:
		s.listenAfter(r.ctx, r, r.exchange.open)
	case method == http.MethodDelete:
		s.discard(r.session)
		r.Status(http.StatusOK, "")
	case sse:
		r.Status(http.StatusAccepted, "Accepted")
		return true
	default:
		return true
	}
	return false
}

func (r *Request) rejectSession() {
	if h := locked(r.server, func() Handler { return r.server.stale[r.Session] }); h != nil {
		h(r)
		return
	}
	r.Status(http.StatusNotFound, "Session not found")
}

// serveEventStream is the whole life of a session on the older SSE transport.
func (r *Request) serveEventStream() {
	s := r.server
	n := s.newSession(r.ctx, standing{r.exchange})
	s.remember(n)
	defer s.discard(n)
	s.running.Go(func() {
		<-r.exchange.done
		n.end()
	})
	r.exchange.endpoint(r.HTTP.URL.Path + "?session=" + n.id)
	s.listen(n.ctx, r)
}

// standing is a stream that stays open after an answer.
type standing struct{ *exchange }

func (s standing) send(message io.Reader, _ bool) { s.exchange.send(message, false) }
