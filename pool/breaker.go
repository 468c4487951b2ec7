package pool

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/toolpool/toolpool/classify"
)

var (
	errStrike  = errors.New("strike")
	errNeutral = errors.New("neither an answer nor a strike")
)

// breaker is a server's gobreaker, guarded by the server's mu.
//
// gobreaker admits calls, drops the failures of those from before it tripped,
// and trips. It cannot be reset, and leaves the open state only when asked and
// never early, so each way out of that state swaps in a new instance.
type breaker struct {
	threshold int
	cooldown  time.Duration
	changed   func(BreakerChange, string)

	gate    *gobreaker.TwoStepCircuitBreaker[struct{}]
	state   BreakerState
	strikes int
	// retryTime is when the next trial call is let through, unless closed.
	retryTime time.Time
	trials    uint64
}

// ticket is a call's admission. Hand it to record exactly once.
type ticket struct {
	done func(error)
	// trial numbers a call that was let through while half-open.
	trial uint64
}

func (b *breaker) init(changed func(BreakerChange, string)) {
	b.changed, b.state = changed, BreakerClosed
	b.renew()
}

func (b *breaker) renew() {
	const untilSwapped = 100 * 365 * 24 * time.Hour
	var gate *gobreaker.TwoStepCircuitBreaker[struct{}]
	gate = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:    untilSwapped,
		IsExcluded: func(err error) bool { return errors.Is(err, errNeutral) },
		ReadyToTrip: func(gobreaker.Counts) bool {
			if gate != b.gate {
				return false // The call was admitted before the swap.
			}
			b.strikes++ // gobreaker's own count is gone once it trips.
			return b.strikes >= b.threshold || b.state == BreakerHalfOpen
		},
	})
	b.gate = gate
}

func (b *breaker) admit() (ticket, bool) {
	var trial uint64
	if b.state != BreakerClosed {
		now := time.Now()
		if now.Before(b.retryTime) {
			return ticket{}, false
		}
		b.cooled()
		// A trial that outlasts the cooldown runs on, and another is let through.
		b.trials++
		trial, b.retryTime = b.trials, now.Add(b.cooldown)
	}
	done, err := b.gate.Allow()
	return ticket{done: done, trial: trial}, err == nil
}

// record counts a call's one outcome, and reports whether that opened the breaker.
func (b *breaker) record(t ticket, effect classify.Effect, cause string) (opened bool) {
	switch effect {
	case classify.Success:
		t.done(nil)
		b.close("The server answered.")
	case classify.Neutral:
		t.done(errNeutral)
		if b.state == BreakerHalfOpen && t.trial == b.trials {
			b.retryTime = time.Time{}
		}
	case classify.Strike:
		t.done(errStrike)
		if opened = b.state != BreakerOpen && b.gate.State() == gobreaker.StateOpen; opened {
			b.retryTime = time.Now().Add(b.cooldown)
			b.set(BreakerOpen, cause)
		}
	}
	return opened
}

// strike counts a failure that no call will report.
func (b *breaker) strike(cause string) {
	if done, err := b.gate.Allow(); err == nil {
		b.record(ticket{done: done}, classify.Strike, cause)
	}
}

func (b *breaker) cooled() { b.halfOpen("The breaker's cooldown has passed.") }

func (b *breaker) halfOpen(cause string) {
	if b.state == BreakerOpen {
		b.renew()
		b.retryTime = time.Time{}
		b.set(BreakerHalfOpen, cause)
	}
}

// close clears the count and the opening time together.
func (b *breaker) close(cause string) {
	b.strikes, b.retryTime = 0, time.Time{}
	if b.state != BreakerClosed {
		b.renew()
		b.set(BreakerClosed, cause)
	}
}

// reset closes the breaker, and drops the failures of the calls that it has admitted.
func (b *breaker) reset(cause string) {
	b.close(cause)
	b.renew()
}

func (b *breaker) set(state BreakerState, cause string) {
	change := BreakerChange{Previous: b.state, Current: state}
	b.state = state
	b.changed(change, cause)
}

func (b *breaker) status() BreakerStatus {
	status := BreakerStatus{State: b.state, ConsecutiveFailures: b.strikes, Threshold: b.threshold}
	if b.state == BreakerOpen {
		status.RetryTime = b.retryTime
	}
	return status
}

func (s *server) breakerChanged(change BreakerChange, cause string) {
	if s.gone() {
		return // The last call of a removed server is counted after its last event.
	}
	s.publish(Event{Cause: cause, Breaker: &change})
	s.wakeSupervisor()
}

// admit takes mu, and asks the breaker once for a whole call.
func (s *server) admit() (ticket, *Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := s.unusable(); failure != nil {
		return ticket{}, failure
	}
	t, admitted := s.breaker.admit()
	if admitted {
		return t, nil
	}
	failures, next := fmt.Sprintf("%d failures in a row", s.breaker.strikes), "A call is let through"
	if s.breaker.strikes == 1 {
		failures = "a failure"
	}
	if s.breaker.state == BreakerHalfOpen {
		next = "A trial call is running; another is let through at the latest"
	}
	failure := refusal(classify.BreakerOpen, "The breaker of server %q is open after %s.", s.name, failures)
	return t, failure.after(time.Until(s.breaker.retryTime), next)
}

// record takes mu, and tells the breaker how a whole call ended.
func (s *server) record(t ticket, end *outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if end.effect != classify.Strike {
		s.breaker.record(t, end.effect, "")
		return
	}
	if !s.claimStrike(end) {
		s.breaker.record(t, classify.Neutral, "")
		return
	}
	cause := cmp.Or(end.cause, end.failure.Message)
	if s.breaker.record(t, classify.Strike, cause) && end.session != nil && end.session.state == SessionReady {
		s.retireShared("The breaker opened, and the session may be stale.")
	}
}

// claimStrike makes one lost session, or one failed connect, one strike, however
// many calls it failed.
func (s *server) claimStrike(end *outcome) bool {
	switch session := end.session; {
	case session == nil:
		first := end.connect > s.outage.struck
		s.outage.struck = max(s.outage.struck, end.connect)
		return first
	case session.state == SessionReady:
		return true
	default:
		first := session.lost && !session.struck
		session.struck = true
		return first
	}
}
