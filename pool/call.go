package pool

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	methodCallTool = "tools/call"
	// turnTTL is how long a turn's count lasts after its last call.
	turnTTL = time.Hour
)

// call is one request on its way through the pool.
type call struct {
	Call
	server  *server
	config  *settings
	request upstream.Request
	info    CallInfo
	retries retries

	// detached, if set, replaces the caller's context once the request is sent.
	detached context.Context
	// private is the session behind SessionKey, once it has been looked up.
	private *session
	// hold is set if the server may ask questions in the middle of the call.
	hold *hold
	// asked is set once the server has put a question that may be about this call.
	asked atomic.Bool
	// warning is set by the session's reader, for info.
	warning atomic.Pointer[string]
	// started is set once an attempt may have run.
	started bool
	// giveUpAt is when a wait for a session ends, so that the caller can still be told
	// why. It is zero if the caller has no deadline.
	giveUpAt time.Time
	// params are those of the request, before anything was added to continue it.
	params []byte
	// list is where request.Tool was found.
	list *upstream.ToolList
}

// outcome is the end of an attempt. The last one is the end of the call.
type outcome struct {
	result []byte
	// inputRequired is set if result is not the final one.
	inputRequired bool
	failure       *Failure
	// headerMismatch is set if the server expected other headers for the tool.
	headerMismatch bool
	// cause words the failure of an attempt for everyone who sees the server.
	cause string

	effect   classify.Effect
	recovery classify.Recovery
	// A strike is the fault of a session, or else of the connect of that generation.
	session *session
	connect uint64
}

// CallTool calls a tool. An answer with isError set is a result like any other.
func (p *Pool) CallTool(ctx context.Context, request Call) (*Result, error) {
	c := &call{Call: request}
	if failure := c.encode(); failure != nil {
		return nil, failure
	}
	return p.start(ctx, c)
}

// start takes every kind of request through the same steps.
func (p *Pool) start(ctx context.Context, c *call) (*Result, error) {
	var failure *Failure
	if c.server, failure = p.enter(c.Server); failure != nil {
		return nil, failure
	}
	defer p.calls.Done()
	c.config = c.server.config.Load()
	c.request.Listener, c.request.Caller, c.request.AcceptsInput = (*listener)(c), c.Caller, c.AcceptInput
	c.request.Timeout, c.request.MaxTimeout = c.config.timeouts(c.Tool)
	c.params, c.giveUpAt = slices.Clip(c.request.Params), beforeDeadline(ctx)

	step := c.round
	if c.IdempotencyKey != "" {
		step = c.keyed
	}
	result, failure := step(ctx)
	if failure != nil {
		return nil, failure
	}
	result.MaxBytes = c.config.MaxResultBytes
	return result, nil
}

// round runs a call up to its answer, or up to its next request for input.
func (c *call) round(ctx context.Context) (*Result, *Failure) {
	if c.Continuation != nil {
		return c.resume(ctx)
	}
	if failure := c.spendBudget(ctx); failure != nil {
		return nil, failure
	}
	return c.begin(ctx)
}

func (c *call) spendBudget(ctx context.Context) *Failure {
	limit := c.config.MaxCallsPerTurn
	if limit <= 0 || c.TurnID == "" {
		return nil
	}
	count, err := c.server.pool.store.Count(ctx, storeKey(c.Caller, c.Server, c.TurnID), turnTTL)
	if err != nil {
		return storeFailure(err)
	}
	if count > limit {
		return refusal(classify.BudgetExhausted, "This turn has made the %d calls to server %q that max_calls_per_turn allows.", limit, c.Server)
	}
	return nil
}

// send is the one call loop: admit, attempt, perhaps again, and record once.
func (c *call) send(ctx context.Context) outcome {
	if failure := c.findTool(ctx); failure != nil {
		return outcome{failure: failure}
	}
	ticket, failure := c.server.admit()
	if failure != nil {
		return outcome{failure: failure}
	}

	var end, ran outcome
	c.retries = retries{}
	for again := true; again; again = c.shouldRetry(c.onceStarted(ctx), &end) {
		if end = c.attempt(c.onceStarted(ctx), ran.failure); end.failure != nil && end.failure.Execution == classify.MayHaveRun {
			ran, c.started = end, true
		}
	}
	if ran.failure != nil && end.failure != nil && end.failure.Execution == classify.NotStarted {
		end = ran // The retry did not start, but the call as a whole may have run.
	}
	c.server.record(ticket, &end)
	if warning := c.warning.Load(); warning != nil {
		c.info.Warning = *warning
	}
	return end
}

// attempt gets a session, sends the request once, and classifies what came back.
// ran is the failure of an earlier attempt that may have run, if there was one.
func (c *call) attempt(ctx context.Context, ran *Failure) outcome {
	s := c.server
	slot, failed := s.acquire(ctx, c)
	if failed != nil {
		return *failed
	}
	// The list may have come with the session, or changed during the wait.
	failure := c.findTool(ctx)
	if failure == nil && ran != nil && !c.stillMayRepeat(ctx, ran.Reason) {
		// send reports the earlier failure in the place of this one.
		failure = refusal(ran.Reason, "The tool is no longer safe to repeat.")
	}
	if failure == nil && ctx.Err() != nil {
		failure = cancelled(s.name)
	}
	if failure != nil {
		s.locked(func() { s.release(slot, time.Now()) })
		return outcome{failure: failure}
	}
	ctx = c.onceSent(ctx)

	began := time.Now()
	reply := slot.session.conn.Send(ctx, &c.request)
	ended := time.Now()
	c.info.Attempts++
	c.info.Upstream += ended.Sub(began)
	c.info.Generation = slot.session.generation
	if c.retries.sent++; c.retries.sent == 1 {
		c.retries.newestAtFirst = slot.newest
	}
	c.retries.lastEnded = ended

	reply.UnderWay = reply.UnderWay || c.asked.Load()
	refreshed := reply.Verdict().Recovery == classify.RefreshCredentials && !c.retries.refreshed &&
		slot.session.dialer.Refresh(ctx, &reply)
	end, check := c.settle(slot, &reply, refreshed, ended)
	if check.done != nil { // So that the next call does not meet the same stale session.
		await(ctx, check.done, check.until)
	}
	return end
}

// beforeDeadline leaves a failure the time to reach its caller.
func beforeDeadline(ctx context.Context) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	return deadline.Add(-min(time.Until(deadline)/10, 500*time.Millisecond))
}

func (c *call) onceStarted(ctx context.Context) context.Context {
	if c.started {
		return c.onceSent(ctx)
	}
	return ctx
}

func (c *call) onceSent(ctx context.Context) context.Context {
	if c.detached != nil {
		return c.detached
	}
	return ctx
}
