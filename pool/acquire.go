package pool

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// acquire returns a slot on a ready session, or the reason why the call gets none.
func (c *call) acquire(ctx context.Context, b *backend.Backend) (backend.Slot, *outcome) {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.held != nil {
		return c.held.HoldLocked(), nil
	}
	if failure := c.checkServerLocked(b); failure != nil {
		return backend.Slot{}, &outcome{failure: failure}
	}
	demand := backend.Demand{Caller: c.Caller, AcceptsInput: c.AcceptInput}
	if s.queue.emptyLocked(c.private) {
		if slot := takeSlotLocked(b, c.private, demand); slot.Session != nil {
			return slot, nil
		}
	}
	w := &waiter{backend: b, demand: demand, started: c.owner != nil, done: make(chan struct{})}
	if failure := s.queue.addLocked(w, c.private); failure != nil {
		return backend.Slot{}, &outcome{failure: failure}
	}
	if c.private == nil && b.LeastLoadedLocked() == nil {
		s.activateLocked("A call needs it.")
		s.wakeSupervisor()
	}
	began := time.Now()
	c.waitLocked(ctx, w, began)
	c.info.Queued += time.Since(began)
	return w.slot, w.failed
}

// checkServerLocked returns why the call cannot even wait, and finds its private session.
func (c *call) checkServerLocked(b *backend.Backend) *Failure {
	s := c.server
	switch failure := s.unusableLocked(); {
	case failure != nil:
		return failure
	case !c.started && s.pool.draining():
		return shuttingDown()
	case c.SessionKey != "":
		return s.private.findLocked(c, b)
	case b.RateLimitedLocked() && b.LeastLoadedLocked() == nil:
		return unavailableLocked(b).failure
	default:
		return nil
	}
}

// waitLocked returns once w has a slot or an outcome, and releases the lock while it
// waits. A call waits up to its timeout behind other calls, and less for a session.
func (c *call) waitLocked(ctx context.Context, w *waiter, began time.Time) {
	s := c.server
	for downSince, wasUp := began, false; w.line != nil; {
		up, until := w.backend.LeastLoadedLocked() != nil, began.Add(c.request.Timeout)
		if c.private != nil {
			up = c.private.State == backend.SessionReady
		}
		if wasUp {
			downSince = time.Now()
		}
		if wasUp = up; !up {
			until = earliest(c.sessionWaitEndLocked(w.backend, downSince), latest(until, c.sessionWaitEndLocked(w.backend, began)))
		}
		if ctx.Err() != nil || !time.Now().Before(until) {
			w.failed = new(c.giveUpLocked(ctx, w.backend, up))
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

// sessionWaitEndLocked is when a call stops waiting for a backend that has had no
// session since a given time. A first connect may have to download the server.
func (c *call) sessionWaitEndLocked(b *backend.Backend, since time.Time) time.Time {
	end := since.Add(c.config.ReadyWait)
	if c.private != nil || b.FirstConnectLocked() {
		end = since.Add(c.config.firstConnectWait)
	}
	if c.giveUpAt.IsZero() || c.started {
		return end
	}
	return earliest(end, c.giveUpAt)
}

func (c *call) giveUpLocked(ctx context.Context, b *backend.Backend, up bool) outcome {
	now := time.Now()
	switch {
	case ctx.Err() != nil, !c.started && !c.deadline.IsZero() && !now.Before(c.deadline):
		return outcome{failure: cancelled(c.Server)}
	case up:
		return outcome{failure: refusal(classify.Overloaded, "Server %q was busy with other calls for %s.", c.Server, c.request.Timeout)}
	case c.private != nil:
		return outcome{failure: refusal(classify.ServerUnavailable, "Server %q is still opening the private session.%s", c.Server, c.private.IgnoredLocked())}
	case !c.started && !c.giveUpAt.IsZero() && !now.Before(c.giveUpAt):
		return outcome{failure: unavailableLocked(b).failure} // An impatient caller is no strike.
	default:
		return unavailableLocked(b)
	}
}

// unavailableLocked is the outcome of a call that gives up on a backend without a session.
func unavailableLocked(b *backend.Backend) outcome {
	outage := b.OutageLocked()
	end := outcome{failure: connectFailure(&outage.ConnectFailure).after(time.Until(outage.RetryAt), "A call has it tried again")}
	if outage.Blame != nil {
		end.effect, end.blame = classify.Strike, *outage.Blame
	}
	return end
}

func connectFailure(failed *backend.ConnectFailure) *Failure {
	return &Failure{Reason: failed.Reason, Execution: classify.NotStarted, Message: failed.Message, HTTPStatus: failed.HTTPStatus}
}

func cancelled(server string) *Failure {
	return refusal(classify.Cancelled, "The call to server %q was cancelled before it was sent.", server)
}
