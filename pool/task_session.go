package pool

import (
	"cmp"
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// request makes one attempt at a request about the task, on the task's session.
func (t *task) request(ctx context.Context, request upstream.Request) outcome {
	if failure := t.findSession(ctx); failure != nil {
		return outcome{failure: failure}
	}
	request.Timeout, request.Hold, request.CannotAnswer = t.patience(), t.call.request.Hold, t.call.request.CannotAnswer
	return t.about(request).sendOnce(ctx, &outcome{})
}

// patience bounds one request about the task, so that one that hangs leaves time for another.
func (t *task) patience() time.Duration { return t.call.request.Timeout / 2 }

// about returns the call that carries a request about the task.
func (t *task) about(request upstream.Request) *call {
	c := t.call
	request.Hold = c.request.Hold
	about := &call{Call: Call{Caller: c.Caller, User: c.User, Credential: c.Credential, Server: c.Server}, request: request, started: true, route: route{held: t.hold.Session}}
	about.bind(c.server, c.config)
	return about
}

// findSession moves a task whose session is gone to a shared one, since many servers
// tie a task to the credentials and not to the session.
func (t *task) findSession(ctx context.Context) *Failure {
	if s := t.hold.Session; s != nil && s.Life.Err() == nil && !s.Conn.Ended() {
		return nil
	}
	c := t.call
	if c.server.pool.life.Err() != nil {
		return shuttingDown()
	}
	if t.dropSession(); c.SessionKey != "" {
		return refusal(classify.SessionLost, "The private session is gone.")
	}
	about := t.about(upstream.Request{Timeout: t.patience()})
	if about.route.pinned = t.findEndpoint(ctx); about.route.pinned == nil {
		return refusal(classify.ServerNotFound, "The task's endpoint has been removed.")
	}
	slot, failed := about.route.acquire(ctx)
	if failed != nil {
		return failed.failure
	}
	c.server.withLock(func() {
		t.hold = slot.Session.HoldLocked()
		slot.ReleaseLocked(time.Now())
		c.server.queue.dispatchLocked(slot.Session)
	})
	return nil
}

// findEndpoint returns the task's endpoint, or nil. If its URL has changed, one with the same
// label will do, or the first if it had none: a poll starts no tool, and shows whether the task is there.
func (t *task) findEndpoint(ctx context.Context) *endpoint {
	all := &t.call.server.endpoints
	if e := all.find(ctx, func(e *endpoint) bool { return e.digest == t.digest }); e != nil {
		return e
	}
	return all.find(ctx, func(e *endpoint) bool {
		return t.endpoint == "" || t.endpoint == cmp.Or(e.backend.Label(), all.label(e.id))
	})
}

func (t *task) dropSession() {
	if t.followed != nil {
		t.followed.Forget()
	}
	if t.hold.Session != nil {
		t.call.server.withLock(func() { t.hold.ReleaseLocked(time.Now()) })
	}
	t.followed, t.hold, t.inherited = nil, backend.Slot{}, nil
}
