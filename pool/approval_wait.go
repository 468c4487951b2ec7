package pool

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// This file has the step of a started call in which it waits for a decision.

// approval is the part of a [note] that a call has once it needs approval.
type approval struct {
	// Expires is in Unix milliseconds.
	Expires int64 `json:"expires"`
	// Bytes is the size of the arguments and the meta.
	Bytes    int       `json:"bytes"`
	Decision *decision `json:"decision,omitempty"`
}

// decision is a [Decision] as it is stored and signalled.
type decision struct {
	// Call is the id of the call, whose key a later call may have.
	Call     string `json:"call"`
	Approved bool   `json:"approved,omitempty"`
	Caller   string `json:"caller,omitempty"`
	Realm    string `json:"realm,omitempty"`
	User     string `json:"user,omitempty"`
	Note     string `json:"note,omitempty"`
	// Time is in Unix milliseconds, and is set by the call's holder.
	Time int64 `json:"time,omitempty"`
}

func (a approval) granted() bool { return a.Decision != nil && a.Decision.Approved }

func (a approval) denied() bool { return a.Decision != nil && !a.Decision.Approved }

// awaitsDecision is false once the call's end is certain, even if it has not been stored.
func (n *note) awaitsDecision() bool { return n.State == CallAwaitingApproval && n.Refused == "" }

func (e ending) needsApproval() bool { return e.failure != nil && e.failure.approval != nil }

func (d *decision) denial() *Failure {
	failure := refusal(classify.ApprovalDenied, "An approver denied the call.")
	if d.Note != "" {
		failure.Message = "An approver denied the call, with the note: “" + d.Note + "”."
	}
	return failure
}

// awaitApproval takes a call that has given up its turn to a decision. It then puts the
// call in line again, or ends it.
func (s *startedCall) awaitApproval(asked approval) {
	cs := &s.record.pool.calls
	end, approved := s.askApprovers(asked)
	n := s.record.read()
	cs.waiting.forget(s.waiting)
	if approved {
		cs.started.reserve(n.Server)
		cs.started.add(s)
	} else {
		s.conclude(end)
	}
	if n = s.record.read(); !n.awaitsDecision() && n.Approval.Expires != 0 && !s.record.pool.draining() {
		_ = cs.pool.store.SetWaiting(context.Background(), n.ID, false) // A listing makes up for a failure.
	}
}

func (s *startedCall) askApprovers(asked approval) (_ ending, approved bool) {
	r, p := s.record, s.record.pool
	n := r.read()
	if n.State != CallAwaitingApproval { // It was in line when it turned out to need approval.
		n.Approval = asked
		var failure *Failure
		if s.waiting, failure = p.calls.waiting.admit(&n); failure != nil {
			return ending{failure: failure}, false
		}
		if !s.saveWithRetries(func(n *note) { n.State, n.Approval = CallAwaitingApproval, asked }) {
			return toSuccessor, false
		}
	}
	for expires := time.UnixMilli(asked.Expires); s.life.Err() == nil; {
		if !time.Now().Before(expires) {
			return ending{failure: refusal(classify.ApprovalExpired, "Nobody decided the call within approval_timeout.")}, false
		}
		checkAgain := leaseCheck
		if !s.listed {
			if s.listed = p.store.SetWaiting(s.life, n.ID, true) == nil; !s.listed {
				checkAgain = retryDelay
			}
		}
		select {
		case d := <-s.decisions:
			if s.life.Err() == nil && time.Now().Before(expires) {
				return s.decide(d)
			}
		case <-time.After(min(checkAgain, time.Until(expires))):
			if s.wasAdopted() {
				return toSuccessor, false
			}
		case <-s.life.Done():
		case <-p.open.Done():
			if n.Attached {
				return ending{failure: withdrawn(classify.ShuttingDown)}, false
			}
			return toSuccessor, false
		}
	}
	return ending{failure: cancelled(n.Server)}, false
}

// wasAdopted is how a replica that was paused learns that another has gone on with the call.
func (s *startedCall) wasAdopted() bool {
	r := s.record
	stored, err := r.pool.store.Peek(s.life, r.key, false)
	if err != nil {
		return false
	}
	if stored != nil {
		if n, err := decodeNote(stored.Note); err == nil && n.awaitsDecision() {
			return false
		}
	}
	_ = r.save(func(*note) {}) // Only a write shows who has the lease.
	return r.lost.Load()
}

// decide makes a decision the call's. Only its current holder can, and a write that
// failed may have been made, so no other decision is tried in its place.
func (s *startedCall) decide(d decision) (_ ending, approved bool) {
	d.Time = time.Now().UnixMilli()
	saved := s.saveWithRetries(func(n *note) {
		if n.Approval.Decision = &d; d.Approved {
			n.State, n.Expires = CallPending, d.Time+s.record.pool.calls.TTL().Milliseconds()
		} else {
			n.Refused = classify.ApprovalDenied
		}
	})
	if !saved || d.Approved {
		return toSuccessor, saved
	}
	return ending{failure: d.denial()}, false
}

// takeDecision keeps the first decision, and drops all others.
func (s *startedCall) takeDecision(d decision) {
	if d.Call != s.record.read().ID {
		return
	}
	select {
	case s.decisions <- d:
	default:
	}
}

func withdrawn(reason classify.Reason) *Failure {
	return refusal(reason, "toolpool stopped, so the call was withdrawn. Only a call with an idempotency key outlives its request.")
}
