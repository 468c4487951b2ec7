package pool

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/toolpool/toolpool/classify"
)

// This file lets [Pool.CallTool] make a call that needs approval. It starts the call as
// [Calls.Start] does, and follows it. A continuation answers that call's questions, and
// so sends nothing of its own request.

// approvedPrefix marks the token of such a continuation. The call's id and its question token follow.
const approvedPrefix = "approved-"

// applies reports whether the request belongs to a call that needs approval.
func (a *callApproval) applies(ctx context.Context) bool {
	c := a.call
	if c.Continuation != nil {
		return c.request.Method == methodCallTool && strings.HasPrefix(c.Continuation.Token, approvedPrefix)
	} else if a.isMissing() {
		return true
	}
	// Just after a restart, only the record of an earlier request can tell.
	if c.IdempotencyKey == "" || !c.config.Tools.coversDestructive() || c.server.tools.known.Load().list != nil {
		return false
	}
	earlier, failure := c.server.pool.calls.records.look(ctx, c.byKey(), nil)
	return failure == nil && earlier.Approval.Expires != 0
}

// start serves a request that starts or repeats a call. asked is set if the
// call loop has turned the call back.
func (a *callApproval) start(ctx context.Context, asked *Failure) ending {
	c := a.call
	if ctx.Err() != nil {
		return ending{failure: cancelled(c.Server)}
	}
	cs := &c.server.pool.calls
	cs.implyResume()
	a.requestWaits = true
	for {
		status, failure := cs.start(ctx, c, cmp.Or(asked, a.required()))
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

func (a *callApproval) serve(ctx context.Context) ending {
	c := a.call
	if c.Continuation == nil {
		return a.start(ctx, nil)
	}
	cs := &c.server.pool.calls
	id, token, _ := strings.Cut(strings.TrimPrefix(c.Continuation.Token, approvedPrefix), "-")
	if recordKeyOf(id) == "" {
		return ending{failure: continuationExpired()}
	}
	v, failure := cs.records.look(ctx, CallRef{ID: id}, nil)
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
		_ = cs.records.signal(ctx, v.key, signal{Cancel: true}) // If this fails, the call expires.
	default:
		if _, failure = c.Continuation.responsesTo(v.Questions); failure == nil {
			failure, _ = errors.AsType[*Failure](cs.records.signal(ctx, v.key, signal{Token: v.Token, Responses: c.Continuation.Responses}))
		}
	}
	if failure != nil {
		return ending{failure: failure}
	}
	return f.follow(ctx)
}
