package pool

import (
	"context"
	"slices"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// route takes a call to a session: it chooses the endpoint, passes its breaker and waits for a slot.
type route struct {
	call *call
	// admission belongs to the queue while the call waits in it.
	admission admission
	// private is the session behind SessionKey, once it has been looked up.
	private *backend.Session
	// held is set if the request is about a task, and is the session of that task.
	held *backend.Session
	// pinned, if set, is the only endpoint for a request about work that has begun: a task,
	// or a call that it has paused. Such a request is outside the breaker.
	pinned *endpoint
	// pausedAt is set if the request carries the state of a pause.
	pausedAt origin
}

// acquire returns a slot on a ready session, or the reason why the call gets none.
func (rt *route) acquire(ctx context.Context) (backend.Slot, *outcome) {
	c := rt.call
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if rt.held != nil {
		return rt.held.HoldLocked(), nil
	}
	s.user.takeCredentialLocked(c.credential)
	if failure := rt.admitLocked(); failure != nil {
		return backend.Slot{}, &outcome{failure: failure}
	}
	empty := s.queue.emptyLocked(rt.private)
	if empty || rt.private == nil && s.config.Load().balanced() && s.queue.onlyParticularLocked() {
		if slot := rt.takeSlotLocked(); slot.Session != nil {
			return slot, nil
		}
	}
	w := &waiter{call: c, done: make(chan struct{})}
	if failure := s.queue.addLocked(w); failure != nil {
		return backend.Slot{}, &outcome{failure: failure}
	}
	if rt.private == nil && !rt.hasSessionLocked() {
		s.endpoints.activateLocked("A call needs it.")
		s.wakeSupervisor()
	}
	began := time.Now()
	rt.waitLocked(ctx, w, began)
	c.info.Queued += time.Since(began)
	return w.slot, w.failed
}

// admitLocked returns why the call cannot even wait, and finds its private session. A
// call that has only one endpoint to go to gets its ticket now. Any other gets it with
// its slot, from the endpoint that is the best by then.
func (rt *route) admitLocked() *Failure {
	c := rt.call
	s := c.server
	switch failure := s.unusableLocked(); {
	case failure != nil:
		return failure
	case s.isForUsers():
		return perUserChanged(s.name)
	case !c.started && s.pool.draining():
		return shuttingDown()
	case s.config.Load().balanced() && slices.ContainsFunc(s.endpoints.active, (*endpoint).idleLocked):
		s.endpoints.activateLocked("A call needs it.")
	}
	switch {
	case c.SessionKey != "":
		return s.private.findLocked(c)
	case rt.pinned != nil:
		return nil
	}
	if len(s.endpoints.active) > 1 {
		for _, e := range s.endpoints.active {
			e.backend.Connector.PassOverLocked()
		}
		if rt.chooseLocked() == nil {
			return s.endpoints.breakerOpenLocked(nil)
		}
		return nil
	}
	e := s.endpoints.active[0]
	if !rt.admission.moveLocked(e) {
		return s.endpoints.breakerOpenLocked(e)
	}
	if e.backend.Connector.RateLimitedLocked() && !e.readyLocked() {
		return s.endpoints.unavailableLocked().failure
	}
	return nil
}

// takeSlotLocked returns the zero slot if the call has to wait. The queue calls it for a
// call that waits.
func (rt *route) takeSlotLocked() backend.Slot {
	demand, session := backend.Demand{Caller: rt.call.scope(), AcceptsInput: rt.call.AcceptInput}, rt.private
	if session == nil {
		e := rt.chooseLocked()
		if e == nil {
			return backend.Slot{}
		}
		if session = e.backend.PickLocked(demand); session != nil && rt.pinned == nil && !rt.admission.moveLocked(e) {
			return backend.Slot{}
		}
	}
	if session == nil || !session.HasRoomLocked() {
		return backend.Slot{}
	}
	return session.TakeLocked(demand)
}

// hasSessionLocked reports whether the call lacks nothing but a free slot.
func (rt *route) hasSessionLocked() bool {
	if rt.private != nil {
		return rt.private.State == backend.SessionReady
	}
	e := rt.chooseLocked()
	return e != nil && e.readyLocked()
}

// waitLocked returns once w has a slot or an outcome, and releases the lock while it
// waits. A call waits up to its timeout behind other calls, and less for a session.
func (rt *route) waitLocked(ctx context.Context, w *waiter, began time.Time) {
	s := rt.call.server
	for downSince, wasUp := began, false; w.line != nil; {
		up, until := rt.hasSessionLocked(), began.Add(rt.call.request.Timeout)
		if wasUp {
			downSince = time.Now()
		}
		if wasUp = up; !up {
			until = earliest(rt.sessionWaitEndLocked(downSince), latest(until, rt.sessionWaitEndLocked(began)))
		}
		if ctx.Err() != nil || !time.Now().Before(until) {
			// A reconnect that has only just begun is not what the call has spent its time on.
			justDown := time.Now().Before(rt.sessionWaitEndLocked(downSince)) && time.Since(downSince) < downSince.Sub(began)
			w.failed = new(rt.giveUpLocked(ctx, up || justDown))
			s.queue.removeLocked(w)
			return
		}
		changed, timer := s.changed, time.NewTimer(time.Until(until))
		s.mu.Unlock()
		select {
		case <-w.done:
		case <-ctx.Done():
		case <-changed:
		case <-timer.C:
		}
		timer.Stop()
		s.mu.Lock()
	}
}

// sessionWaitEndLocked is when a call stops waiting for a server that has had no
// session since a given time. A first connect may have to download the server.
func (rt *route) sessionWaitEndLocked(since time.Time) time.Time {
	c := rt.call
	end := since.Add(c.config.ReadyWait)
	if e := rt.chooseLocked(); rt.private != nil || e != nil && e.backend.Connector.FirstConnectLocked() {
		end = since.Add(c.config.firstConnectWait)
	}
	if c.giveUpAt.IsZero() || c.started {
		return end
	}
	return earliest(end, c.giveUpAt)
}

func (rt *route) giveUpLocked(ctx context.Context, wasBusy bool) outcome {
	c := rt.call
	now := time.Now()
	switch {
	case ctx.Err() != nil, !c.started && !c.deadline.IsZero() && !now.Before(c.deadline):
		return outcome{failure: cancelled(c.Server)}
	case wasBusy:
		return outcome{failure: refusal(classify.Overloaded, "Server %q was busy with other calls for %s.", c.Server, c.request.Timeout)}
	case rt.private != nil && rt.private.AwaitsReplacedLocked():
		return outcome{failure: refusal(classify.Overloaded, "Server %q has reached max_keyed_sessions, and the session that makes room has not closed yet.", c.Server)}
	case rt.private != nil:
		return outcome{failure: refusal(classify.ServerUnavailable, "Server %q is still opening the private session.%s", c.Server, rt.private.IgnoredLocked())}
	case rt.pinned != nil:
		return outcome{failure: outageFailure(rt.pinned.backend.Connector.OutageLocked())}
	case !c.started && !c.giveUpAt.IsZero() && !now.Before(c.giveUpAt):
		return outcome{failure: outageFailure(c.server.endpoints.outageLocked())} // An impatient caller is no strike.
	default:
		return c.server.endpoints.unavailableLocked()
	}
}

func cancelled(server string) *Failure {
	return refusal(classify.Cancelled, "The call to server %q was cancelled before it was sent.", server)
}
