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
	// newest is the server's latest generation at that time.
	newest uint64
}

// waiter is a call in a queue. It gets a slot or an outcome, and then done is closed.
type waiter struct {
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
		return s.take(free), nil
	}
	if limit := s.config.Load().MaxQueue; failure == nil && s.queued >= limit {
		failure = refusal(classify.Overloaded, "Server %q has %d calls waiting, and max_queue is %d.", s.name, s.queued, limit)
	}
	if failure != nil {
		s.mu.Unlock()
		return slot{}, &outcome{failure: failure}
	}
	w := &waiter{done: make(chan struct{})}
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
	return &s.waiters, s.ifFree(session), nil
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

func (s *server) take(session *session) slot {
	session.inFlight++
	session.sent++
	return slot{session: session, number: session.sent, answers: s.answers, newest: s.generation}
}

// wait returns once w has a slot or an outcome. A call waits ready_wait for a
// server without a session, and up to its timeout behind other calls.
func (s *server) wait(ctx context.Context, c *call, queue *list.List, w *waiter) {
	began, wasUp, first := time.Now(), s.isUp(c), c.config.ReadyWait
	if wasUp {
		first = min(first, c.request.Timeout)
	}
	timer := time.NewTimer(first)
	defer timer.Stop()
	for {
		select {
		case <-w.done:
			return
		case <-ctx.Done():
			s.giveUp(queue, w, func() outcome { return outcome{failure: cancelled(s.name)} })
			return
		case <-timer.C:
		}
		up, left := s.isUp(c), c.request.Timeout-time.Since(began)
		if !up && (!wasUp || left <= 0) {
			s.giveUp(queue, w, func() outcome { return s.noSession(c) })
			return
		}
		if left <= 0 {
			failure := refusal(classify.Overloaded, "Server %q was busy with other calls for %s.", s.name, c.request.Timeout)
			s.giveUp(queue, w, func() outcome { return outcome{failure: failure} })
			return
		}
		wasUp = up
		timer.Reset(min(c.config.ReadyWait, left))
	}
}

// isUp takes mu, and reports whether the call only lacks a free slot.
func (s *server) isUp(c *call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.private != nil {
		return c.private.state == SessionReady
	}
	return s.leastLoaded() != nil
}

func (s *server) noSession(c *call) outcome {
	if c.private != nil {
		return outcome{failure: refusal(classify.ServerUnavailable, "Server %q is still opening the private session.", s.name)}
	}
	return s.unavailable()
}

func cancelled(server string) *Failure {
	return refusal(classify.Cancelled, "The call to server %q was cancelled before it was sent.", server)
}

// giveUp takes mu, and fails a waiter unless it has just been served.
func (s *server) giveUp(queue *list.List, w *waiter, why func() outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.place != nil {
		s.dequeue(queue, w)
		w.failed = new(why())
	}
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
		if !session.private {
			if session = s.leastLoaded(); session == nil {
				return
			}
		}
		if s.ifFree(session) == nil {
			return
		}
		w := s.dequeueFirst(queue)
		w.slot = s.take(session)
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
