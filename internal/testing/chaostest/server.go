package chaostest

import (
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// Fault is something that goes wrong.
type Fault string

// Faults of the whole server.
const (
	// Crash ends all connections, sessions and children, and refuses new ones for a time.
	Crash Fault = "crash"
	// Stall ignores every message that arrives for a time.
	Stall Fault = "stall"
	// Forget makes every session unknown.
	Forget Fault = "forgotten sessions"
	// Kill sends SIGKILL to a child, busy or not.
	Kill Fault = "SIGKILL"
)

// Faults of the next call. The first two come in place of its run, the rest after it.
const (
	Throttle   Fault = "HTTP 429"
	Refuse     Fault = "HTTP 503"
	BadGateway Fault = "HTTP 502 after the run"
	Drop       Fault = "dropped after the run"
	Hang       Fault = "hung tool"
	Noise      Fault = "stray messages"
)

// Server is a fake MCP server whose tools report to a [Recorder].
type Server struct {
	*mcptest.Server
	// Switch turns the server off and on. It starts as the fake server itself.
	Switch interface {
		Down()
		Up()
	}

	opts          mcptest.Options
	recorder      *Recorder
	before, after chan Fault
	// out is set during a crash or a stall, which do not overlap.
	out atomic.Bool
	// crashes is odd during a crash.
	crashes atomic.Int64
	// broken holds the streams that a fault has ended.
	broken sync.Map
}

// NewServer takes over the tools of a fake server that was made with opts.
func NewServer(fake *mcptest.Server, opts mcptest.Options, recorder *Recorder) *Server {
	const maxArmed = 4 // Enough in a row to open a breaker.
	s := &Server{
		Server: fake, Switch: fake, opts: opts, recorder: recorder,
		before: make(chan Fault, maxArmed), after: make(chan Fault, maxArmed),
	}
	s.Tool(`{"name":"echo","inputSchema":{"type":"object"}}`, s.run)
	s.Tool(`{"name":"read","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`, s.run)
	s.On("tools/call", s.admit)
	return s
}

// Faults lists the faults that a kind of server can have.
func Faults(opts mcptest.Options) []Fault {
	faults := []Fault{Crash, Stall, Drop, Hang, Noise}
	switch {
	case opts.Transport == mcptest.Stdio:
		return append(faults, Kill)
	case opts.Transport == mcptest.SSE:
		return append(faults, Throttle, Refuse, Forget)
	case opts.Stateless:
		return append(faults, Throttle, Refuse, BadGateway)
	default:
		return append(faults, Throttle, Refuse, BadGateway, Forget)
	}
}

// Inject causes a fault, or arms it for the next call. It returns when a crash
// or a stall has lasted for so long. The recorder counts only what takes place.
func (s *Server) Inject(fault Fault, lasting time.Duration) {
	switch fault {
	case Crash:
		s.outage(fault, lasting, func() { s.crashes.Add(1); s.Switch.Down() }, func() { s.Switch.Up(); s.crashes.Add(1) })
	case Stall:
		s.outage(fault, lasting, func() { s.On("*", mcptest.Hang); s.On("tools/call", nil) }, func() { s.On("tools/call", s.admit); s.On("*", nil) })
	case Forget:
		s.Forget()
		s.recorder.Count(fault)
	case Kill:
		s.kill()
	case Throttle, Refuse:
		arm(s.before, fault)
	default:
		arm(s.after, fault)
	}
}

// Disarm drops the faults that no call has met.
func (s *Server) Disarm() {
	for len(s.before)+len(s.after) > 0 {
		armed(s.before)
		armed(s.after)
	}
}

func (s *Server) outage(fault Fault, lasting time.Duration, begin, end func()) {
	if s.out.Swap(true) {
		return
	}
	defer s.out.Store(false)
	s.recorder.Count(fault)
	begin()
	time.Sleep(lasting)
	end()
}

// kill picks the oldest child that lives, which is one of this server's own.
func (s *Server) kill() {
	for _, child := range s.Processes() {
		if child.Exited() {
			continue
		}
		if _, doomed := s.broken.LoadOrStore(child, true); doomed {
			continue
		}
		if process, err := os.FindProcess(child.PID); err == nil {
			if process.Kill() == nil {
				s.recorder.Count(Kill)
			}
			_ = process.Release()
		}
		return
	}
}

func arm(faults chan Fault, fault Fault) {
	select {
	case faults <- fault:
	default:
	}
}

func armed(faults chan Fault) Fault {
	select {
	case fault := <-faults:
		return fault
	default:
		return ""
	}
}

func (s *Server) admit(r *mcptest.Request) {
	fault := armed(s.before)
	switch fault {
	case Throttle:
		r.Status(http.StatusTooManyRequests, "Too Many Requests", "Retry-After", "1")
	case Refuse:
		r.Status(http.StatusServiceUnavailable, "Service Unavailable")
	default:
		r.Serve()
		return
	}
	s.recorder.Count(fault)
}

// stream names what carries the answer to r, and perhaps to others.
func (s *Server) stream(r *mcptest.Request) any {
	switch s.opts.Transport {
	case mcptest.Stdio:
		return r.Process
	case mcptest.SSE:
		return r.Session
	default:
		return new(byte) // Each request has a response of its own.
	}
}

func (s *Server) run(r *mcptest.Request) {
	stream, crashes := s.stream(r), s.crashes.Load()
	plan, answer, answering := s.recorder.started(number(r, "arguments", "operation"), number(r, "_meta", "request"), func() bool {
		_, broken := s.broken.Load(stream)
		return broken || crashes%2 == 1 || s.crashes.Load() != crashes
	})
	fault := armed(s.after)
	if fault != "" {
		s.recorder.Count(fault)
	}
	select {
	case <-time.After(plan.Work):
	case <-r.Context().Done():
	}
	switch fault {
	case BadGateway:
		r.Status(http.StatusBadGateway, "Bad Gateway")
		return
	case Drop:
		s.broken.Store(stream, true)
		r.Drop()
		return
	case Hang:
		mcptest.Hang(r)
	case Noise:
		r.Send("this is not JSON")
		r.Send(`{"jsonrpc":"2.0","id":987654321,"result":{"content":[{"type":"text","text":"for nobody"}]}}`)
		r.Notify("notifications/tools/list_changed", "{}")
	}
	if r.Context().Err() != nil {
		return
	}
	answering()
	respond(r, plan.Style, answer)
	if fault == Noise {
		r.Text("a second answer")
	}
}

func respond(r *mcptest.Request, style Style, answer string) {
	switch style {
	case Result:
		r.Text(answer)
	case ToolError:
		r.ToolError(answer)
	case RPCError:
		r.Error(-32000, answer)
	}
}

func number(r *mcptest.Request, path ...string) int {
	n, err := strconv.Atoi(string(r.Param(path...)))
	if err != nil {
		panic("chaostest: a call arrived that no recorder sent: " + string(r.Params))
	}
	return n
}
