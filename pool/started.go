package pool

import (
	"cmp"
	"container/list"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// retryDelay is the least time between tries of a started call that could not be sent.
const retryDelay = time.Second

// startedCall is a call from [Pool.StartCall] that this process holds. It plays the
// caller's part: it makes the call as a job, waits out what keeps the call from being
// sent, and relays questions and responses. Its note says at each moment what a
// successor may do.
type startedCall struct {
	record *record
	// life ends when the call is cancelled.
	life   context.Context
	cancel context.CancelFunc
	// answers holds the responses that the call has not yet taken.
	answers chan signal
	// lost is set once another replica has adopted the call.
	lost bool
	// sessionGone is set if the call's private session was in another process.
	sessionGone bool

	// These are guarded by the mu of [startedCalls]. line and place are set while the
	// call waits its turn, without a goroutine, and working while it has one of its
	// server's turns.
	line    *pendingLine
	place   *list.Element
	expiry  *time.Timer
	working bool
}

func newStartedCall(r *record) *startedCall {
	s := &startedCall{record: r, answers: make(chan signal, 1)}
	s.life, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *startedCall) expires() time.Time { return time.UnixMilli(s.record.read().Expires) }

func (s *startedCall) onSignal(sent signal) {
	if sent.Cancel {
		s.cancel()
		s.record.pool.started.hurry(s)
	} else if sent.Token == s.record.read().Token {
		select {
		case s.answers <- sent:
		default: // The first responses stand.
		}
	}
}

// run takes the call to its end, or to where a successor has to go on with it.
func (s *startedCall) run() {
	defer s.cancel()
	end, ended := s.drive()
	if !ended || s.lost {
		s.leave()
		return
	}
	if n := s.record.read(); end.failure != nil && end.failure.Execution == classify.NotStarted && n.Sent {
		end.failure.Execution = classify.MayHaveRun
		end.failure.Message += " An earlier attempt may have run."
	}
	end.info().Attempts = s.record.read().Attempts
	s.record.finish(end, "")
}

func (s *startedCall) leave() {
	s.record.lease.Leave()
	s.record.close()
}

// drive reports false if the call is to be left to a successor.
func (s *startedCall) drive() (end ending, ended bool) {
	n := s.record.read()
	var inherited *Failure
	var held *job
	switch {
	case s.sessionGone:
		return ending{failure: refusal(classify.SessionLost, "toolpool stopped, and the call's private session with it.")}, true
	case n.State == CallInputRequired && !strings.HasPrefix(n.Token, heldPrefix):
		end.result = &Result{InputRequired: &InputRequired{Token: n.Token, Requests: n.Questions}}
	case n.Sent:
		inherited = unfinished(classify.ConnectionLost, "toolpool stopped while the call was under way. The tool may have run.")
		if n.Asked || !n.Repeatable {
			return ending{failure: inherited}, true
		}
		fallthrough
	default:
		if end, held, ended = s.send(nil, inherited); !ended {
			return end, false
		}
	}
	for end.state() == CallInputRequired {
		var next *Continuation
		if next, end, ended = s.ask(end.result.InputRequired, held); next == nil {
			return end, ended
		}
		var resumed *job
		if end, resumed, ended = s.send(next, nil); !ended {
			return end, false
		}
		held = resumed
	}
	return end, true
}

// send makes the call, or continues it, until that gets further than a refusal that
// may pass. It also returns the job, which stays open if the ending is a held pause.
func (s *startedCall) send(continuation *Continuation, inherited *Failure) (_ ending, _ *job, ended bool) {
	p := s.record.pool
	for waited := (*Failure)(nil); ; {
		switch {
		case s.life.Err() != nil:
			return ending{failure: cancelled(s.record.read().Server)}, nil, true
		case !time.Now().Before(s.expires()):
			failure := refusal(classify.CallExpired, "The call could not be sent within call_ttl.")
			if waited != nil {
				failure.Message += " " + waited.Message
			}
			return ending{failure: failure}, nil, true
		}
		mayHaveRun := s.record.read().Sent
		end, j := s.try(continuation, inherited)
		failure := end.failure
		switch {
		case s.lost, failure != nil && p.life.Err() != nil && s.life.Err() == nil && failure.Execution == classify.MayHaveRun:
			return end, nil, false
		case failure == nil || failure.Execution != classify.NotStarted:
			return end, j, true
		}
		if n := s.record.read(); n.Sent && !mayHaveRun { // It was turned away, so a successor may send it.
			if s.save(func(n *note) { n.State, n.Sent = CallPending, false }) != nil {
				s.record.mu.Lock()
				s.record.note.Sent = false
				s.record.mu.Unlock()
			}
		}
		switch {
		case failure.Reason == classify.ShuttingDown || s.lost:
			return end, nil, false
		case inherited != nil && failure.Reason == inherited.Reason: // It is not safe to repeat.
			return ending{failure: inherited}, nil, true
		case !mayPass(failure.Reason):
			return end, nil, true
		}
		waited = failure
		await(s.life, p.open.Done(), earliest(s.expires(), time.Now().Add(max(failure.RetryAfter, retryDelay))))
	}
}

func mayPass(reason classify.Reason) bool {
	switch reason {
	case classify.ServerUnavailable, classify.BreakerOpen, classify.Overloaded, classify.RateLimited, classify.StoreUnavailable, classify.Timeout:
		return true
	default:
		return false
	}
}

// try takes the call through the pool once, as a request without a key would go.
func (s *startedCall) try(continuation *Continuation, inherited *Failure) (ending, *job) {
	p, n := s.record.pool, s.record.read()
	encoded, err := s.record.lease.Payload()
	if err != nil {
		s.lost = errors.Is(err, store.ErrLeaseLost)
		return ending{failure: refusal(classify.StoreUnavailable, "The call's request cannot be read: %v.", err)}, nil
	}
	var rest payload
	if json.Unmarshal(encoded, &rest) != nil || rest.Format != callFormat {
		return ending{failure: refusal(classify.Internal, "The call's request is stored in a form that this release cannot read.")}, nil
	}
	c := &call{owner: s, inherited: inherited, Call: Call{
		ID: n.ID, Caller: n.Caller, Server: n.Server, Tool: n.Tool, Arguments: rest.Arguments, Meta: rest.Meta, SessionKey: rest.SessionKey,
		AcceptInput: true, Continuation: continuation, Notify: s.record.notify,
	}}
	failure := c.encode()
	if failure == nil {
		failure = p.admit(s.life, c)
	}
	if failure != nil {
		return ending{failure: failure}, nil
	}
	defer p.calls.Done()
	if inherited != nil && (n.Attempts >= c.config.MaxAttempts || c.config.Retry == RetryOff) {
		return ending{failure: inherited}, nil
	}
	var j *job
	a := newAttendee(c)
	if continuation == nil {
		j = c.startJob(s.life, a, c.run)
	} else if j, failure = c.resume(s.life, a); failure != nil {
		return ending{failure: failure}, nil
	}
	return j.await(s.life, a), j
}

// beforeSending is the step from pending to sent. It is in the store before the
// request leaves, and works only for the call's current holder.
func (s *startedCall) beforeSending(c *call) *Failure {
	if allowed := s.record.pool.callHooks().Allowed; allowed != nil && !allowed(c.Caller, c.Server, c.Tool) {
		return refusal(classify.PermissionDenied, "Caller %q is no longer allowed tool %q of server %q.", c.Caller, c.Tool, c.Server)
	}
	err := s.save(func(n *note) {
		// A request that continues a call is no further attempt, and is never sent again.
		if continues := len(c.request.Params) != len(c.params); continues {
			n.Asked = true
		} else {
			n.Attempts++
		}
		n.Repeatable = c.mayRepeat(classify.ConnectionLost) && (n.Repeatable || !n.Sent)
		n.State, n.Sent, n.Started = CallRunning, true, cmp.Or(n.Started, time.Now().UnixMilli())
	})
	if err != nil {
		return refusal(classify.StoreUnavailable, "The call needs the store: %v.", err)
	}
	return nil
}

func (s *startedCall) save(change func(*note)) error {
	err := s.record.save(change)
	if errors.Is(err, store.ErrLeaseLost) {
		s.lost = true
	}
	return err
}
