package pool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// This file lets [Pool.CallTool] make a call that needs approval. It starts the call as
// [Calls.Start] does, and follows it. A continuation answers that call's questions, and
// so sends nothing of its own request.

// approvedPrefix marks the token of such a continuation. The call's id and its question token follow.
const approvedPrefix = "approved-"

// goesByApproval reports whether the request belongs to a call that needs approval.
func (c *call) goesByApproval(ctx context.Context) bool {
	if c.Continuation != nil {
		return c.request.Method == methodCallTool && strings.HasPrefix(c.Continuation.Token, approvedPrefix)
	} else if c.lacksApproval() {
		return true
	}
	// Just after a restart, only the record of an earlier request can tell.
	if c.IdempotencyKey == "" || !c.config.Tools.coversDestructive() || c.server.tools.known.Load().list != nil {
		return false
	}
	earlier, failure := c.server.pool.calls.look(ctx, c.byKey(), nil)
	return failure == nil && earlier.Approval.Expires != 0
}

// follower is a request that waits for a started call.
type follower struct {
	*call
	id string
	// held is set if this process held the call when the request came.
	held *record
	// answered is the token of the questions that the request has answered.
	answered string
	replayed bool
	// last is the call as it was last seen.
	last *view
}

// startForApproval serves a request that starts or repeats a call. asked is set if the
// call loop has turned the call back.
func (c *call) startForApproval(ctx context.Context, asked *Failure) ending {
	if ctx.Err() != nil {
		return ending{failure: cancelled(c.Server)}
	}
	cs := &c.server.pool.calls
	cs.implyResume()
	c.followed = true
	for {
		status, failure := cs.start(ctx, c, cmp.Or(asked, c.unapproved()))
		if failure != nil {
			return ending{failure: failure}
		}
		f := &follower{call: c, id: status.ID, replayed: status.ID != c.ID}
		// An earlier call that the loop turns back frees the key, as does any that it never sends.
		if end := f.follow(ctx); status.Detached || end.failure == nil || end.failure.Reason != classify.CallNotFound {
			return end
		}
	}
}

func (c *call) serveByApproval(ctx context.Context) ending {
	if c.Continuation == nil {
		return c.startForApproval(ctx, nil)
	}
	cs := &c.server.pool.calls
	id, token, _ := strings.Cut(strings.TrimPrefix(c.Continuation.Token, approvedPrefix), "-")
	if recordKeyOf(id) == "" {
		return ending{failure: continuationExpired()}
	}
	v, failure := cs.look(ctx, CallRef{ID: id}, nil)
	switch {
	case failure != nil && failure.Reason != classify.CallNotFound:
		return ending{failure: failure}
	case failure != nil || !v.isStarted() || v.scope() != c.scope() || v.Server != c.Server || v.Tool != c.Tool || token == "":
		return ending{failure: continuationExpired()}
	}
	c.leaveCredential(v.key)
	f := &follower{call: c, id: id, answered: token, replayed: v.questionToken() != token}
	switch isRepeat := v.Asked && v.key == storeKey(c.scope(), c.Server, c.IdempotencyKey, ""); {
	case f.replayed && !isRepeat:
		failure = continuationExpired()
	case f.replayed:
	case c.Continuation.Abandon:
		failure = unfinished(classify.InputRequired, "Server %q asked for input, and got none.", c.Server)
		_ = cs.signal(ctx, v.key, signal{Cancel: true}) // If this fails, the call expires.
	default:
		if _, failure = c.Continuation.responsesTo(v.Questions); failure == nil {
			failure, _ = errors.AsType[*Failure](cs.signal(ctx, v.key, signal{Token: v.Token, Responses: c.Continuation.Responses}))
		}
	}
	if failure != nil {
		return ending{failure: failure}
	}
	return f.follow(ctx)
}

// follow returns the call's ending, or its next questions.
func (f *follower) follow(ctx context.Context) ending {
	cs, ref := &f.server.pool.calls, CallRef{ID: f.id}
	if f.id == "" { // The key is that of a call of the release before ids.
		ref = f.byKey()
	} else if f.Detached != nil {
		f.Detached()
	}
	f.server.user.release() // A user's own server need not stay for the wait.
	f.server = f.server.root
	f.held = cs.heldRecord(recordKeyOf(f.id))
	var notify func(Notification) error
	if f.Notify != nil {
		notify = func(notification Notification) error { f.Notify(notification); return nil }
	}
	err := cs.follow(ctx, ref, f.see, notify)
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
	if v.awaitsDecision() && (f.last == nil || !f.last.awaitsDecision()) && f.Notify != nil {
		text := encode(fmt.Sprintf("Call %s waits for approval until %s.", f.id, time.UnixMilli(v.Approval.Expires).UTC().Format(time.RFC3339)))
		f.Notify(Notification{Method: methodProgress, Params: fmt.Appendf(nil, `{"progress":0,"message":"Waiting for approval of call %s"}`, f.id)})
		f.Notify(Notification{Method: "notifications/message", Params: fmt.Appendf(nil, `{"level":"notice","logger":"toolpool","data":%s}`, text)})
	}
	switch f.last = v; {
	case v.end != (ending{}), v.State == CallInputRequired && f.AcceptInput && v.questionToken() != f.answered:
		return errDone
	case v.changed == nil && f.server.pool.draining(): // The call may wait for an hour, and a shutdown must not.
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
	cs, left := &f.server.pool.calls, ctx.Err() != nil
	if attached := f.IdempotencyKey == "" && (f.last == nil || f.last.Attached); !attached {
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
