package upstream

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolpool/toolpool/classify"
)

const (
	// postTimeout bounds a message that expects no reply, and maxPosts their number.
	postTimeout = 10 * time.Second
	maxPosts    = 1024
	// farewellWait bounds each courtesy to the server when a session is closed.
	farewellWait = time.Second
	// pingWait bounds the ping that checks a server's claim about its session.
	pingWait = 10 * time.Second
)

// wire is one transport.
type wire interface {
	// roundTrip sends a request and waits for its reply or for the end of ctx.
	roundTrip(ctx context.Context, x *exchange) Reply
	// post sends a notification or a response, and returns nil if that worked.
	post(ctx context.Context, frame []byte) *Reply
	// close frees everything, and waits until it has.
	close()
}

// exchange is a request that waits for its reply.
type exchange struct {
	*Request
	id     int64
	frame  []byte
	cancel context.CancelCauseFunc
	// replied has room for the one reply.
	replied chan Reply
}

// Session is one MCP session, over which many requests can run at once.
type Session struct {
	Info Info

	dialer   *Dialer
	hooks    Hooks
	wire     wire
	protocol atomic.Value // string; readers look at it during the handshake
	meta     []byte       // what each request of a stateless session carries
	lastID   atomic.Int64
	logsOn   sync.Once

	// life ends with the session, and takes its background work with it.
	life      context.Context
	stop      context.CancelCauseFunc
	listeners sync.WaitGroup
	posting   sync.WaitGroup

	mu      sync.Mutex
	pending map[int64]*exchange
	posts   int
	closing bool
	// abandonedAt is when a caller last left a request that may still be running.
	abandonedAt time.Time
	// postedAt is when a notification or a response was last sent.
	postedAt time.Time
}

func (d *Dialer) start(ctx context.Context, hooks Hooks, transport string) (*Session, *Reply) {
	s := &Session{Info: Info{Transport: transport}, dialer: d, hooks: hooks, pending: map[int64]*exchange{}}
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.protocol.Store("")
	var failed *Reply
	switch transport {
	case Stdio:
		failed = startStdio(s)
	case HTTP:
		startStreamable(s)
	case SSE:
		failed = startSSE(ctx, s)
	default:
		failed = misconfigured("has the unknown transport %q", transport)
	}
	if failed != nil {
		s.stop(nil)
		return nil, failed
	}
	return s, nil
}

func (s *Session) protocolVersion() string {
	version, _ := s.protocol.Load().(string)
	return version
}

func (s *Session) stateless() bool { return mcp.IsModernProtocol(s.protocolVersion()) }

// opening reports whether x is part of the handshake.
func (s *Session) opening(x *exchange) bool {
	return x.Method == methodInitialize || x.Method == methodDiscover && s.meta == nil
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.life.Done() }

// Ended reports whether Done is closed.
func (s *Session) Ended() bool { return s.life.Err() != nil }

// Cause completes "The server …" once the session has ended.
func (s *Session) Cause() string { return context.Cause(s.life).Error() }

// Send makes one attempt at a request. It never sends it twice.
func (s *Session) Send(ctx context.Context, r *Request) Reply {
	if r.Verbose && s.Info.logs && !s.stateless() {
		s.logsOn.Do(func() {
			s.exchange(ctx, &Request{Method: "logging/setLevel", Params: []byte(`"level":"debug"`), Timeout: farewellWait})
		})
	}
	reply := s.exchange(ctx, r)
	if s.Info.Transport != Stdio && s.Info.ProtocolVersion != "" && classify.DoubtsSession(reply.Evidence) {
		ping := s.exchange(ctx, s.ping(pingWait))
		if reply.PingRejected = rejectsSession(&ping); reply.PingRejected && reply.underWay {
			reply.End, reply.PingRejected = classify.Lost, false // It lost the session, but not before the request.
		}
	}
	return reply
}

func rejectsSession(r *Reply) bool {
	return r.Verdict().Recovery == classify.RenewSession || classify.DoubtsSession(r.Evidence)
}

func (s *Session) exchange(ctx context.Context, r *Request) Reply {
	x := &exchange{Request: r, id: s.lastID.Add(1), replied: make(chan Reply, 1)}
	x.frame = s.requestFrame(x.id, r)
	ctx, x.cancel = context.WithCancelCause(ctx)
	defer x.cancel(nil)
	if r.Timeout > 0 {
		defer time.AfterFunc(r.Timeout, func() { x.cancel(ErrTimeout) }).Stop()
	}

	s.mu.Lock()
	s.pending[x.id] = x
	s.mu.Unlock()
	if s.Ended() {
		x.cancel(context.Cause(s.life))
	}

	var reply Reply
	if ctx.Err() != nil {
		reply = broken(ctx, false, "")
	} else {
		reply = s.wire.roundTrip(ctx, x)
	}
	left := reply.Written && (reply.End == classify.TimedOut || reply.End == classify.Abandoned)

	s.mu.Lock()
	delete(s.pending, x.id)
	if left && r.Listener != nil {
		s.abandonedAt = time.Now()
	}
	s.mu.Unlock()

	// On stateless HTTP, closing the request was the cancellation.
	if left && !s.opening(x) && (s.Info.Transport != HTTP || !s.stateless()) {
		s.postSoon(notificationFrame("notifications/cancelled", fmt.Sprintf(`{"requestId":%d}`, x.id)))
	}
	return reply
}

// await waits for a reply that comes on a stream shared with other requests.
func (x *exchange) await(ctx context.Context) (Reply, bool) {
	select {
	case reply := <-x.replied:
		return reply, true
	case <-ctx.Done():
		return x.poll()
	}
}

func (x *exchange) poll() (Reply, bool) {
	select {
	case reply := <-x.replied:
		return reply, true
	default:
		return Reply{}, false
	}
}

// postSoon sends a message without making a caller or a reader wait for it.
func (s *Session) postSoon(frame []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing || s.posts >= maxPosts {
		return
	}
	s.posts++
	s.posting.Go(func() {
		ctx, cancel := context.WithTimeout(s.life, postTimeout)
		defer cancel()
		s.wire.post(ctx, frame)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.posts--
		s.postedAt = time.Now()
	})
}

// end fails every request that is still waiting. The first cause stands.
func (s *Session) end(cause string) {
	s.stop(endedError(cause))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.pending {
		x.cancel(context.Cause(s.life))
	}
}

// Close ends the session and its process, and waits until they are gone.
func (s *Session) Close() {
	s.mu.Lock()
	s.closing = true
	s.mu.Unlock()

	// The cancellation of the last call may still be on its way.
	const cause = "had not answered when toolpool closed the session"
	impatience := time.AfterFunc(farewellWait, func() { s.end(cause) })
	s.posting.Wait()
	impatience.Stop()
	s.end(cause)
	s.listeners.Wait()
	s.wire.close()
}
