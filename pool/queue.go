package pool

import (
	"container/list"
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// slot is the right to run one attempt on a session. Give it back with settle.
type slot struct {
	session *session
	// number counts the session's attempts, and answers is the server's count of
	// answers when this one began.
	number, answers uint64
	// signsOfLife is the session's count at that time.
	signsOfLife  uint64
	acceptsInput bool
	// newest is the server's latest generation at that time.
	newest uint64
}

// waiter is a call in a queue. It gets a slot or an outcome, and then done is closed.
type waiter struct {
	call   *call
	done   chan struct{}
	slot   slot
	failed *outcome
	place  *list.Element
}

// acquire takes mu, and returns a slot on a ready session. A session that has
// failed is no longer ready, so a retry always waits for another generation.
func (s *server) acquire(ctx context.Context, c *call) (slot, *outcome) {
	s.mu.Lock()
	queue, free, failure := s.choose(c)
	if failure == nil && free != nil && queue.Len() == 0 {
		defer s.mu.Unlock()
		return s.take(free, c), nil
	}
	if limit := s.config.Load().MaxQueue; failure == nil && s.queued >= limit {
		failure = refusal(classify.Overloaded, "Server %q has %d calls waiting, and max_queue is %d.", s.name, s.queued, limit)
	}
	if failure != nil {
		s.mu.Unlock()
		return slot{}, &outcome{failure: failure}
	}
	w := &waiter{call: c, done: make(chan struct{})}
	w.place = queue.PushBack(w)
	s.queued++
	if c.SessionKey == "" && !s.saturated() {
		s.activate("A call needs it.")
	}
	s.mu.Unlock()

	began := time.Now()
	s.wait(ctx, c, queue, w)
	c.info.Queued += time.Since(began)
	return w.slot, w.failed
}

// choose returns the queue that a call belongs in, and a session with room, if any.
func (s *server) choose(c *call) (*list.List, *session, *Failure) {
	if failure := s.unusable(); failure != nil {
		return nil, nil, failure
	}
	if !c.started && s.pool.open.Err() != nil {
		return nil, nil, shuttingDown()
	}
	if c.SessionKey != "" {
		session, failure := s.privateSession(c)
		if failure != nil {
			return nil, nil, failure
		}
		return &session.waiters, s.ifFree(session), nil
	}
	session := s.leastLoaded()
	if session == nil && s.outage.last != nil && time.Now().Before(s.outage.notBefore) {
		return nil, nil, s.unavailable().failure
	}
	if session != nil && session.inFlight > 0 && !s.wantMore && !s.saturated() {
		s.wantMore = true
		s.wakeSupervisor()
	}
	return &s.waiters, s.bestFor(c), nil
}

// bestFor returns the shared session with room that suits a call best, or nil. A
// question that names no call finds it only if the session has no other, so calls
// that accept input are kept apart from the rest where they can be.
func (s *server) bestFor(c *call) (best *session) {
	crowded := func(session *session) bool {
		if c.AcceptInput {
			return session.inFlight > 0 || session.conn.UsedByOthers(c.Caller)
		}
		return session.acceptingInput > 0
	}
	for _, session := range s.sessions {
		if session.private || s.ifFree(session) == nil {
			continue
		}
		if best == nil || crowded(best) && !crowded(session) || crowded(best) == crowded(session) && session.inFlight < best.inFlight {
			best = session
		}
	}
	return best
}

// saturated reports whether the server has all the sessions that it may have.
func (s *server) saturated() bool { return s.countShared(SessionReady) >= s.config.Load().MaxSessions }

func (s *server) leastLoaded() (least *session) {
	for _, session := range s.sessions {
		if !session.private && session.state == SessionReady && (least == nil || session.inFlight < least.inFlight) {
			least = session
		}
	}
	return least
}

func (s *server) ifFree(session *session) *session {
	if session == nil || session.state != SessionReady || session.inFlight >= s.config.Load().MaxInFlight {
		return nil
	}
	return session
}

func (s *server) take(session *session, c *call) slot {
	session.inFlight++
	session.sent++
	if c.AcceptInput {
		session.acceptingInput++
	}
	return slot{
		session: session, number: session.sent, answers: s.answers, newest: s.generation,
		signsOfLife: session.conn.SignsOfLife(), acceptsInput: c.AcceptInput,
	}
}

// wait takes mu, and returns once w has a slot or an outcome. A call waits up to its
// timeout behind other calls, and less for a server without a session.
func (s *server) wait(ctx context.Context, c *call, queue *list.List, w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	began := time.Now()
	for downSince, wasUp := began, false; w.place != nil; {
		up, until := s.isUp(c), began.Add(c.request.Timeout)
		if wasUp {
			downSince = time.Now()
		}
		if wasUp = up; !up {
			until = earliest(c.sessionWaitEnd(downSince), latest(until, c.sessionWaitEnd(began)))
		}
		switch {
		case ctx.Err() != nil:
			w.failed = &outcome{failure: cancelled(s.name)}
		case time.Now().Before(until):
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
			continue
		case up:
			w.failed = &outcome{failure: refusal(classify.Overloaded, "Server %q was busy with other calls for %s.", s.name, c.request.Timeout)}
		default:
			s.dequeue(queue, w)
			w.failed = new(s.noSession(c))
			return
		}
		s.dequeue(queue, w)
	}
}

// sessionWaitEnd is when a call stops waiting for a server that has had no session
// since a given time. A first connect may have to download the server.
func (c *call) sessionWaitEnd(since time.Time) time.Time {
	end := since.Add(c.config.ReadyWait)
	if c.private != nil || !c.server.outage.tried {
		end = since.Add(c.config.firstConnectWait)
	}
	if c.giveUpAt.IsZero() || c.started {
		return end
	}
	return earliest(end, c.giveUpAt)
}

// isUp reports whether the call only lacks a free slot.
func (s *server) isUp(c *call) bool {
	if c.private != nil {
		return c.private.state == SessionReady
	}
	return s.leastLoaded() != nil
}

func (s *server) noSession(c *call) outcome {
	if c.private != nil {
		return outcome{failure: refusal(classify.ServerUnavailable, "Server %q is still opening the private session.%s", s.name, c.private.ignoredNote())}
	}
	return s.unavailable()
}

func cancelled(server string) *Failure {
	return refusal(classify.Cancelled, "The call to server %q was cancelled before it was sent.", server)
}

func (s *server) dequeue(queue *list.List, w *waiter) {
	queue.Remove(w.place)
	w.place = nil
	s.queued--
}

func (s *server) dequeueFirst(queue *list.List) *waiter {
	w, _ := queue.Front().Value.(*waiter)
	s.dequeue(queue, w)
	return w
}

// failWaiters gives each waiter an outcome of its own, because calls change theirs.
func (s *server) failWaiters(queue *list.List, why func() outcome) {
	failed := make([]*waiter, 0, queue.Len())
	for queue.Len() > 0 {
		failed = append(failed, s.dequeueFirst(queue))
	}
	for _, w := range failed {
		w.failed = new(why())
		close(w.done)
	}
}

// dispatch hands out the room on a session, or for a shared one on any of them.
func (s *server) dispatch(session *session) {
	queue := &s.waiters
	if session.private {
		queue = &session.waiters
	}
	for queue.Len() > 0 {
		w, _ := queue.Front().Value.(*waiter)
		free := s.ifFree(session)
		if !session.private {
			free = s.bestFor(w.call)
		}
		if free == nil {
			return
		}
		s.dequeue(queue, w)
		w.slot = s.take(free, w.call)
		close(w.done)
	}
}

func (s *server) dispatchAll() {
	for _, session := range s.sessions {
		s.dispatch(session)
	}
}

// release gives a slot back.
func (s *server) release(slot slot, now time.Time) {
	session := slot.session
	session.inFlight--
	if slot.acceptsInput {
		session.acceptingInput--
	}
	session.lastUsed = now
	if !session.private {
		s.lastUsed = now
	}
	if p := session.probe; p != nil && slot.number <= p.sent {
		p.older--
	}
	if session.state == SessionDraining && session.inFlight == 0 {
		s.close(session, "Its last call has ended.")
	}
	s.dispatch(session)
}
