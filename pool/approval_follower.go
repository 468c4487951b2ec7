package pool

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// follower is a request that waits for a started call.
type follower struct {
	call *call
	id   string
	// held is set if this process held the call when the request came.
	held *record
	// answered is the token of the questions that the request has answered.
	answered string
	replayed bool
	// last is the call as it was last seen.
	last *view
}

// follow returns the call's ending, or its next questions.
func (f *follower) follow(ctx context.Context) ending {
	c := f.call
	cs, ref := &c.server.pool.calls, CallRef{ID: f.id}
	if f.id == "" { // The key is that of a call of the release before ids.
		ref = c.byKey()
	} else if c.Detached != nil {
		c.Detached()
	}
	c.server.user.release() // A user's own server need not stay for the wait.
	c.server = c.server.root
	f.held = cs.records.heldHere(recordKeyOf(f.id))
	var notify func(Notification) error
	if c.Notify != nil {
		notify = func(notification Notification) error { c.Notify(notification); return nil }
	}
	err := cs.records.follow(ctx, ref, f.see, notify)
	end := f.heldEnding()
	switch failure, _ := errors.AsType[*Failure](err); {
	case end != (ending{}):
	case failure != nil:
		end = f.leave(ctx, failure)
	case f.last.end != (ending{}):
		end = f.last.end
	default:
		token := approvedPrefix + f.id + "-" + f.last.questionToken()
		end.result = &Result{InputRequired: &InputRequired{Token: token, Requests: f.last.Questions}, Info: CallInfo{Attempts: f.last.Attempts}}
	}
	end.info().CallID, end.info().Replayed = f.id, f.replayed
	if end.failure != nil {
		end.failure.keyChecked = true
	}
	return end
}

func (f *follower) see(v *view) error {
	c := f.call
	if v.awaitsDecision() && (f.last == nil || !f.last.awaitsDecision()) && c.Notify != nil {
		text := encode(fmt.Sprintf("Call %s waits for approval until %s.", f.id, time.UnixMilli(v.Approval.Expires).UTC().Format(time.RFC3339)))
		c.Notify(Notification{Method: methodProgress, Params: fmt.Appendf(nil, `{"progress":0,"message":"Waiting for approval of call %s"}`, f.id)})
		c.Notify(Notification{Method: "notifications/message", Params: fmt.Appendf(nil, `{"level":"notice","logger":"toolpool","data":%s}`, text)})
	}
	switch f.last = v; {
	case v.end != (ending{}), v.State == CallInputRequired && c.AcceptInput && v.questionToken() != f.answered:
		return errDone
	case v.changed == nil && c.server.pool.draining(): // The call may wait for an hour, and a shutdown must not.
		return unfinished(classify.ShuttingDown, "toolpool is shutting down.")
	default:
		return nil
	}
}

// heldEnding returns a copy of the ending of a call that has ended here. It is whole, even
// if the store had no room for it.
func (f *follower) heldEnding() ending {
	if f.held == nil {
		return ending{}
	}
	if end := f.held.ended.Load(); end != nil && f.held.read().ID == f.id {
		return end.clone()
	}
	return ending{}
}

// leave ends a request whose call has not ended. A call with a key goes on, and one
// without is withdrawn.
func (f *follower) leave(ctx context.Context, cause *Failure) ending {
	cs, left := &f.call.server.pool.calls, ctx.Err() != nil
	if attached := f.call.IdempotencyKey == "" && (f.last == nil || f.last.Attached); !attached {
		if left {
			return ending{failure: leftKeyedCall()}
		}
		cause.Message += " The call may go on, so retry with the same idempotency key."
		return ending{failure: cause}
	}
	ctx = context.WithoutCancel(ctx)
	if f.held != nil || !cs.pool.draining() {
		_, _ = cs.Cancel(ctx, CallRef{ID: f.id}) // Whoever adopts the call withdraws it too.
	}
	if end := f.heldEnding(); end != (ending{}) {
		return end
	}
	if left {
		cause = unfinished(classify.Cancelled, "The call was cancelled.")
	}
	if f.held != nil && f.held.neverSends() {
		cause.Execution = classify.NotStarted
	}
	return ending{failure: cause}
}

// neverSends reports whether the record of an attached call shows that its tool will not
// run. No successor sends such a call.
func (r *record) neverSends() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.note.Sent && (r.closed || r.cancelled && !r.note.Approval.granted())
}

func (e ending) clone() ending {
	if e.failure != nil {
		return ending{failure: new(*e.failure)}
	}
	return ending{result: new(*e.result)}
}
