package pool

import (
	"context"
	"errors"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// claimPause is about the time that a store takes to record a call.
const claimPause = 10 * time.Millisecond

// Start records a call and returns at once. The call runs without its caller, waits
// for a server that is busy or down, and with a store outlives this process. It shares
// its idempotency key with [Pool.CallTool]: a repeat returns the earlier call.
func (cs *Calls) Start(ctx context.Context, request Call) (*CallStatus, error) {
	if request.Continuation != nil {
		return nil, refusal(classify.InvalidRequest, "A started call takes no continuation. AnswerCall answers its questions.")
	}
	c, failure := newToolCall(request)
	if failure != nil {
		return nil, failure
	}
	c.sendsNothing = true
	if failure := cs.pool.admit(ctx, c); failure != nil {
		return nil, failure
	}
	defer c.server.leave()
	cs.implyResume()
	var unapproved *Failure
	if c.approval.isMissing() {
		unapproved = c.approval.required()
	}
	status, failure := cs.start(ctx, c, unapproved)
	if failure != nil {
		failure.Info.CallID = c.ID
		return nil, failure.because(ctx)
	}
	return status, nil
}

// implyResume comes before a call is started, since other replicas take the calls of one that adopts none.
func (cs *Calls) implyResume() {
	if cs.started.hooks.CompareAndSwap(nil, &CallHooks{}) {
		cs.started.adoptIfReady(false)
	}
}

// start records a call. unapproved is what [callApproval.required] returned, if the call needs approval.
func (cs *Calls) start(ctx context.Context, c *call, unapproved *Failure) (*CallStatus, *Failure) {
	key := recordKeyOf(c.ID)
	if key == "" || c.IdempotencyKey != "" && key != c.recordKey() {
		return nil, refusal(classify.InvalidRequest, "The call's id is not one that NewCallID made for it.")
	}
	// A repeat gets its call whatever has become of the server, and is not counted again.
	isRepeat := func() bool { return c.IdempotencyKey != "" && cs.pool.store.Knows(ctx, key) == store.Yes }
	count := cs.started.reserve(c.Server)
	var waiting *waitingCall
	added := false
	defer func() {
		if !added {
			cs.started.release(c.Server)
			cs.waiting.forget(waiting)
		}
	}()
	n := newNote(c, CallPending)
	refused := cs.checkBeforeStarting(ctx, c, count)
	if refused == nil && unapproved != nil {
		if refused = unapproved; unapproved.approval != nil {
			n.State, n.Approval, n.Attached = CallAwaitingApproval, *unapproved.approval, c.approval.requestWaits && c.IdempotencyKey == ""
			waiting, refused = cs.waiting.admit(&n)
		}
	}
	if refused == nil && c.TurnID != "" && !isRepeat() {
		refused = c.countTurn(ctx)
	}
	if refused != nil && !isRepeat() {
		return nil, refused
	}

	n.Expires, n.Private = time.Now().Add(time.Duration(cs.callTTL.Load())).UnixMilli(), c.SessionKey != ""
	if refused != nil { // It gets a record only if the earlier call has just gone.
		n.Refused = refused.Reason
	}
	lease, earlier, failure := cs.claimStarted(ctx, c, key, n)
	switch {
	case failure != nil:
		return nil, failure
	case lease == nil:
		c.leaveCredential(key)
		return earlier, nil
	case refused != nil:
		lease.Release()
		return nil, refused
	}
	s, status := newStartedCall(cs.records.hold(key, lease, n)), n.status(ending{})
	c.leaveCredential(key)
	s.waiting, s.listed = waiting, n.awaitsDecision() && cs.pool.store.SetWaiting(ctx, n.ID, true) == nil
	cs.callChanged(status)
	cs.started.add(s)
	added = true
	return status, nil
}

func (c *call) payload() payload {
	rest := payload{Format: callFormat, Arguments: c.Arguments, Meta: c.Meta, SessionKey: c.SessionKey}
	if c.approval.requestWaits {
		rest.NoInput, rest.CannotAnswer = !c.AcceptInput, c.CannotAnswer
	}
	return rest
}

// claimStarted returns the lease for a new call, or else the earlier call with its key.
func (cs *Calls) claimStarted(ctx context.Context, c *call, key string, n note) (store.Lease, *CallStatus, *Failure) {
	request := store.Request{
		Key: key, TTL: time.Duration(cs.callTTL.Load()), Note: encode(n),
		Payload: encode(c.payload()),
	}
	for {
		claiming, stop := context.WithCancel(context.WithoutCancel(ctx))
		request.Waiting = stop
		lease, stored, failure := cs.records.claim(claiming, c, request)
		running := claiming.Err() != nil
		stop()
		switch {
		case lease != nil, failure != nil && !running:
			return lease, nil, failure
		case stored != nil && c.IdempotencyKey == "":
			return nil, nil, unfinished(classify.StoreUnavailable, "The store did not answer. The call may have been recorded.")
		}
		earlier, failure := cs.keepEarlier(ctx, c, key)
		if failure == nil {
			return nil, earlier.status(earlier.end), nil
		} else if failure.Reason != classify.CallNotFound || !running || ctx.Err() != nil {
			return nil, nil, failure
		}
		// The earlier call has just freed the key, or is still being recorded.
		await(ctx, nil, time.Now().Add(claimPause))
	}
}

// keepEarlier returns the call that has the key, and makes sure that its record stays.
// That of a CallTool goes if it does not start, and that of any call if its claim fails.
// A request that follows the call needs no such promise, since it notices.
func (cs *Calls) keepEarlier(ctx context.Context, c *call, key string) (*view, *Failure) {
	if c.approval.requestWaits {
		return cs.records.look(ctx, c.byKey(), nil)
	}
	if r := cs.records.heldHere(key); r != nil {
		r.keep()
	}
	v, failure := cs.records.look(ctx, c.byKey(), nil)
	// A record without an id is of an earlier release, which cannot be told.
	if failure != nil || v.changed != nil || v.end != (ending{}) || v.Attempts > 0 || v.ID == "" {
		return v, failure
	}
	if err := cs.pool.store.Signal(ctx, key, encode(signal{Keep: true})); err != nil && !errors.Is(err, store.ErrTooManySignals) {
		return nil, unfinished(classify.StoreUnavailable, "The call with this idempotency key cannot be reached: %v.", err)
	}
	return cs.records.look(ctx, CallRef{ID: v.ID}, nil)
}

// checkBeforeStarting refuses a call that waiting would not help. count is that of the
// server's other started calls.
func (cs *Calls) checkBeforeStarting(ctx context.Context, c *call, count int) (failure *Failure) {
	s := c.server
	if s.withLock(func() { failure = s.unusableLocked() }); failure != nil {
		return failure
	}
	if count >= c.config.MaxPending {
		return refusal(classify.Overloaded, "Server %q has %d started calls that have not ended, and max_pending is %d.", s.name, count, c.config.MaxPending)
	}
	return c.findTool(ctx, nil)
}
