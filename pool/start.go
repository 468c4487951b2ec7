package pool

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// StartCall records a call and returns at once. The call runs without its caller, waits
// for a server that is busy or down, and with a store outlives this process. It shares
// its idempotency key with [Pool.CallTool]: a repeat returns the earlier call.
func (p *Pool) StartCall(ctx context.Context, request Call) (*CallStatus, error) {
	c := &call{Call: request}
	if c.Continuation != nil {
		return nil, refusal(classify.InvalidRequest, "A started call takes no continuation. AnswerCall answers its questions.")
	}
	if failure := c.encode(); failure != nil {
		return nil, failure
	}
	if failure := p.admit(ctx, c); failure != nil {
		return nil, failure
	}
	defer p.calls.Done()
	if p.started.hooks.CompareAndSwap(nil, &CallHooks{}) { // Other replicas take the calls of one that adopts none.
		p.started.adoptIfReady(false)
	}
	status, failure := c.start(ctx)
	if failure != nil {
		failure.Info.CallID = c.ID
		return nil, failure.because(ctx)
	}
	return status, nil
}

func (c *call) start(ctx context.Context) (*CallStatus, *Failure) {
	p, ref := c.server.pool, CallRef{Caller: c.Caller, Server: c.Server, IdempotencyKey: c.IdempotencyKey}
	key := recordKeyOf(c.ID)
	if key == "" || c.IdempotencyKey != "" && key != c.recordKey() {
		return nil, refusal(classify.InvalidRequest, "The call's id is not one that NewCallID made for it.")
	}
	// A repeat gets its call whatever has become of the server, and is not counted again.
	isRepeat := func() bool { return c.IdempotencyKey != "" && p.store.Knows(ctx, key) == store.Yes }
	refused := c.checkBeforeStarting(ctx)
	if refused == nil && c.TurnID != "" && !isRepeat() {
		refused = c.countTurn(ctx)
	}
	if refused != nil && !isRepeat() {
		return nil, refused
	}

	ttl, n := time.Duration(p.callTTL.Load()), newNote(c, CallPending)
	n.Expires, n.Private = time.Now().Add(ttl).UnixMilli(), c.SessionKey != ""
	claiming, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	lease, _, failure := c.claimRecord(claiming, store.Request{
		Key: key, TTL: ttl, Note: encode(n), Waiting: stop,
		Payload: encode(payload{Format: callFormat, Arguments: c.Arguments, Meta: c.Meta, SessionKey: c.SessionKey}),
	})
	if failure != nil && claiming.Err() == nil {
		return nil, failure
	}
	if lease == nil {
		v, failure := p.look(ctx, ref, nil)
		if failure != nil {
			return nil, failure
		}
		return v.status(v.end), nil
	}

	r := p.hold(key, lease, n)
	if refused != nil { // The earlier call has just expired.
		r.finish(ending{failure: refused}, "")
		return nil, refused
	}
	status := n.status(ending{})
	p.callChanged(status)
	p.started.add(newStartedCall(r))
	return status, nil
}

// checkBeforeStarting refuses a call that waiting would not help.
func (c *call) checkBeforeStarting(ctx context.Context) (failure *Failure) {
	s := c.server
	if s.withLock(func() { failure = s.unusableLocked() }); failure != nil {
		return failure
	}
	if count := s.pool.started.count(s.name); count >= c.config.MaxPending {
		return refusal(classify.Overloaded, "Server %q has %d started calls that have not ended, and max_pending is %d.", s.name, count, c.config.MaxPending)
	}
	return c.findTool(ctx)
}
