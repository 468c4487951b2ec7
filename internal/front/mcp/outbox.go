package mcp

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/toolpool/toolpool/internal/budget"
	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/pool"
)

const (
	// A client that is further behind than either of these loses progress and logs.
	maxBacklogMessages = 1024
	maxBacklogBytes    = 1 << 20

	defaultLogLevel = "info"
)

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// outbox carries a request's progress and logs to its client. They come from a session's
// reader, which must never wait for a slow client. It has a goroutine only while it has a backlog.
type outbox struct {
	send func([]byte) error
	// hold draws for the backlog.
	hold *budget.Hold

	mu      sync.Mutex
	backlog [][]byte
	bytes   int
	closed  bool
	// sent counts the messages that have left the backlog, and advanced signals each.
	sent     int
	advanced sync.Cond
}

func (o *outbox) open(ctx context.Context, send func([]byte) error) {
	o.send, o.hold, o.advanced.L = send, budget.From(ctx), &o.mu
}

func (o *outbox) offer(message []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || len(o.backlog) == maxBacklogMessages || o.bytes >= maxBacklogBytes || !o.hold.TryAdmit(len(message)) {
		return
	}
	if o.backlog, o.bytes = append(o.backlog, message), o.bytes+len(message); len(o.backlog) == 1 {
		go o.drain(message)
	}
}

func (o *outbox) drain(message []byte) {
	for message != nil {
		_ = o.send(message) // A broken stream also ends the request.
		o.hold.Return(len(message))
		o.mu.Lock()
		o.backlog[0] = nil
		o.backlog, o.bytes, message = o.backlog[1:], o.bytes-len(message), nil
		if len(o.backlog) > 0 {
			message = o.backlog[0]
		}
		o.sent++
		o.advanced.Broadcast()
		o.mu.Unlock()
	}
}

// flush returns when what has been offered so far has been sent.
func (o *outbox) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for offered := o.sent + len(o.backlog); o.sent < offered; {
		o.advanced.Wait()
	}
}

// close returns when the backlog has been sent.
func (o *outbox) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	o.flush()
}

// notifier returns what passes on a call's progress and logs, or nil if the client wants neither.
func (r *request) notifier() func(pool.Notification) {
	level := r.meta.logLevel
	if r.session != nil {
		level = cmp.Or(r.session.level(), defaultLogLevel)
	}
	if r.Send == nil || level == "" && r.meta.progressToken == nil {
		return nil
	}
	return func(n pool.Notification) {
		params := valid(n.Params)
		switch {
		case !rawjson.IsObject(params):
		case n.Method == "notifications/progress":
			if r.meta.progressToken != nil {
				r.outbox.offer(notification(n.Method, with(params, "progressToken", r.meta.progressToken)))
			}
		case level != "" && slices.Index(logLevels, textField(params, "level")) >= slices.Index(logLevels, level):
			r.outbox.offer(notification(n.Method, params))
		}
	}
}

func (r *request) setLogLevel(ctx context.Context) ([]byte, error) {
	if err := r.gateway.Admit(ctx, r.Request); err != nil {
		return nil, err
	}
	level := textField(r.params, "level")
	if !slices.Contains(logLevels, level) {
		return nil, invalid("%s is not a log level.", clip.Quote(level))
	}
	if s := r.session; s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.logLevel = level
	}
	return emptyObject, nil
}
