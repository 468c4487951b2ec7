package pool

import (
	"cmp"
	"context"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/budget"
	"github.com/toolpool/toolpool/internal/rawjson"
)

const (
	maxNoteBytes = 500
	// decisionWait outlasts the adoption of a call whose holder has died.
	decisionWait = 20 * time.Second
)

// Approval is the part of a [CallStatus] that a call has once it needs approval.
type Approval struct {
	// Expires is when the call fails as APPROVAL_EXPIRED. It is zero once the call no longer waits.
	Expires time.Time
	// Private is set if the call has a SessionKey.
	Private bool
	// Decision is nil unless somebody has decided.
	Decision *Decision
}

// Decision approves or denies a call.
type Decision struct {
	Approved bool
	// Caller and User say who decided.
	Caller string
	User   User
	// Note is text of at most 500 bytes. The failure of a denied call has it.
	Note string
	// Time is set by the pool.
	Time time.Time
}

// Approvals are the calls that wait for a decision; see [ToolsConfig.RequireApproval].
// The pool does not check who asks or decides.
type Approvals struct{ pool *Pool }

// Approvals returns the calls that wait for a decision.
func (cs *Calls) Approvals() *Approvals { return &Approvals{cs.pool} }

// Decide returns the call once the store has this decision as its own. The first decision
// stands: a repeat of it succeeds, and any other fails as NOT_AWAITING_APPROVAL. After
// STORE_UNAVAILABLE the decision may yet take effect.
func (a *Approvals) Decide(ctx context.Context, id string, d Decision) (*CallStatus, error) {
	if len(d.Note) > maxNoteBytes || !utf8.ValidString(d.Note) {
		return nil, unfinished(classify.InvalidRequest, "The note is %d bytes long, and must be text of at most %d.", len(d.Note), maxNoteBytes)
	}
	cs, ref := &a.pool.calls, CallRef{ID: id}
	sent := decision{Call: id, Approved: d.Approved, Caller: d.Caller, Realm: d.User.Realm, User: d.User.Name, Note: d.Note}
	v, err := cs.records.awaitView(ctx, ref, 0, nil)
	if err == nil && v.awaitsDecision() {
		if err = cs.records.signal(ctx, v.key, signal{Decision: &sent}); err == nil {
			v, err = cs.records.awaitView(ctx, ref, decisionWait, func(v *view) bool { return v.State != CallAwaitingApproval })
		}
	}
	if err != nil {
		return nil, err
	}
	first := v.Approval.Decision
	switch {
	case v.awaitsDecision():
		return nil, unfinished(classify.StoreUnavailable, "The decision has not been recorded yet, and may still take effect. Send it again to learn whether it did.")
	case first == nil && v.Refused != "":
		return nil, unfinished(classify.NotAwaitingApproval, "The call does not wait for approval. It has ended as %s.", v.Refused)
	case first == nil:
		return nil, unfinished(classify.NotAwaitingApproval, "The call does not wait for approval. It is %s.", v.State)
	}
	if sent.Time = first.Time; sent == *first {
		return v.status(v.end), nil
	} else if first.Approved {
		return nil, unfinished(classify.NotAwaitingApproval, "Another decision came first, and approved the call.")
	}
	return nil, unfinished(classify.NotAwaitingApproval, "Another decision came first, and denied the call.")
}

// Request returns the arguments and the meta of a started call as they will be sent. Both
// are empty once it has ended.
func (a *Approvals) Request(ctx context.Context, call *CallStatus) (arguments, meta string, _ error) {
	encoded, err := a.pool.store.Payload(ctx, recordKeyOf(call.ID))
	if err != nil {
		return "", "", unfinished(classify.StoreUnavailable, "The call's request cannot be read: %v.", err)
	} else if encoded == nil {
		return "", "", nil
	}
	c, failure := decodeCall(encoded, &note{Server: call.Server, Tool: call.Tool}, budget.From(ctx), Call{})
	if failure != nil {
		failure.Execution = classify.MayHaveRun
		return "", "", failure
	}
	if len(c.request.Meta) > 0 {
		meta = "{" + string(c.request.Meta) + "}"
	}
	return string(rawjson.Field(slices.Concat([]byte("{"), c.request.Params, []byte("}")), "arguments")), meta, nil
}

// List examines up to limit calls of all replicas, newest first, and returns those that
// wait. below is empty, or the next of the page before. next is empty on the last page.
func (a *Approvals) List(ctx context.Context, below string, limit int) (calls []*CallStatus, next string, _ error) {
	below, limit = cmp.Or(below, "~"), max(limit, 1)
	ids, err := a.pool.store.Waiting(ctx, below, limit+1)
	if err != nil {
		return nil, "", storeFailure(err)
	}
	held := a.pool.calls.waiting.ids()
	ids = slices.DeleteFunc(append(ids, held...), func(id string) bool { return id >= below })
	slices.Sort(ids)
	ids = slices.Compact(ids)
	if slices.Reverse(ids); len(ids) > limit {
		ids, next = ids[:limit], ids[limit-1]
	}
	for _, id := range ids {
		switch v, failure := a.pool.calls.records.look(ctx, CallRef{ID: id}, nil); {
		case failure != nil && failure.unreadable: // It stays in the index, for a replica that can read it.
		case failure != nil && failure.Reason != classify.CallNotFound:
			return nil, "", failure
		case failure == nil && v.awaitsDecision():
			calls = append(calls, v.status(ending{}))
		case !slices.Contains(held, id): // Its holder stopped before it could do this.
			_ = a.pool.store.SetWaiting(ctx, id, false)
		}
	}
	return calls, next, nil
}

// Counts returns how many calls wait in this process, by server.
func (a *Approvals) Counts() map[string]int { return a.pool.calls.waiting.counts() }

// approvalStatus returns nil for a call that has never needed approval.
func (n *note) approvalStatus() *Approval {
	if n.Approval.Expires == 0 {
		return nil
	}
	status := &Approval{Private: n.Private}
	if n.awaitsDecision() {
		status.Expires = time.UnixMilli(n.Approval.Expires)
	}
	if d := n.Approval.Decision; d != nil {
		status.Decision = &Decision{Approved: d.Approved, Caller: d.Caller, User: User{Realm: d.Realm, Name: d.User}, Note: d.Note, Time: time.UnixMilli(d.Time)}
	}
	return status
}
