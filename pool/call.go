package pool

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/budget"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/backend"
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
	// params are those of the request, before anything was added to continue it.
	params []byte
	info   CallInfo

	// These decide where the call is sent, whether it is sent again, and whether it may be sent at all.
	route    route
	retries  retries
	approval callApproval

	// credential is Credential as it was received.
	credential credential
	// sendsNothing is set if the request needs no session now, such as one that starts a call.
	sendsNothing bool

	// job is set if the call runs apart from its request.
	job *job
	// owner is set if the call was started with [Calls.Start].
	owner *startedCall
	// adopted is the note from which a task is picked up, if one is.
	adopted *note
	// list is where request.Tool was found.
	list *upstream.ToolList
	// started is set once an attempt may have run. inherited is set if that was in
	// another process.
	started   bool
	inherited *Failure
	// deadline is the caller's, or zero. A wait for a session ends a little earlier, at
	// giveUpAt, so that the caller can still be told why.
	deadline, giveUpAt time.Time

	// The session's reader sets these two: asked once the server has put a question
	// that may be about this call, and warning for info.
	asked   atomic.Bool
	warning atomic.Pointer[string]
}

// outcome is the end of an attempt. The last one is the end of the call.
type outcome struct {
	// reply and session are nil if nothing was sent.
	reply   *upstream.Reply
	session *backend.Session
	failure *Failure
	// cause words the failure for everyone who sees the server.
	cause string

	effect   classify.Effect
	blame    backend.Blame
	recovery classify.Recovery
	// vouched is set if the session's endpoint had a current list when the attempt ended,
	// and that called the tool safe to repeat.
	vouched bool
	// unopened is set if a private session could not be opened there.
	unopened *endpoint
	// hold is set if the reply announces a task, and keeps its session open.
	hold backend.Slot
}

// CallTool calls a tool. An answer with isError set is a result like any other.
func (p *Pool) CallTool(ctx context.Context, request Call) (*Result, error) {
	c, failure := newToolCall(request)
	if failure != nil {
		return nil, failure
	}
	return p.serve(ctx, c)
}

// serve takes every kind of request through the same steps.
func (p *Pool) serve(ctx context.Context, c *call) (*Result, error) {
	if failure := p.admit(ctx, c); failure != nil {
		return nil, failure
	}
	defer func() { c.server.leave() }() // A call that waits for approval changes its server.
	var end ending
	switch {
	case c.approval.applies(ctx):
		end = c.approval.serve(ctx)
	case c.IdempotencyKey == "" && c.Continuation == nil && len(c.config.ClientCapabilities) == 0:
		end = c.begin(ctx)
	default:
		end = c.serveAsJob(ctx)
	}
	if end.needsApproval() {
		c.TurnID = "" // It has been counted.
		end = c.approval.start(ctx, end.failure)
	}
	if info := end.info(); info.CallID == "" && !info.Replayed {
		info.CallID = c.ID
	}
	if end.failure != nil {
		return nil, end.failure.because(ctx)
	}
	end.result.MaxBytes = c.config.MaxResultBytes
	return end.result, nil
}

// admit binds a call to its server. Unless it fails, end with that server's leave.
func (p *Pool) admit(ctx context.Context, c *call) *Failure {
	if c.ID == "" {
		c.ID = NewCallID(&c.Call)
	}
	if c.credential.order == 0 {
		c.credential = newCredential(c.Credential)
	}
	s, failure := p.enterAs(c.Server, requester{c.User, c.credential, c.sendsNothing})
	if failure != nil {
		failure.Info.CallID = c.ID
		return failure
	}
	c.bind(s, s.config.Load())
	c.request.Listener, c.request.Caller, c.request.AcceptsInput = listener{c}, c.scope(), c.AcceptInput
	c.request.CannotAnswer = c.CannotAnswer
	c.request.Timeout, c.request.MaxTimeout = c.config.timeouts(c.Tool)
	c.request.TaskTTL = c.request.MaxTimeout + c.request.Timeout
	c.params, c.giveUpAt = slices.Clip(c.request.Params), beforeDeadline(ctx)
	c.deadline, _ = ctx.Deadline()
	c.request.Hold = budget.From(ctx)
	return nil
}

func (c *call) bind(s *server, config *settings) {
	c.server, c.config = s, config
	c.route.call, c.retries.call, c.approval.call = c, c, c
}

// begin runs a new call.
func (c *call) begin(ctx context.Context) ending {
	if failure := c.countTurn(ctx); failure != nil {
		return ending{failure: failure}
	}
	return c.run(ctx)
}

func (c *call) countTurn(ctx context.Context) *Failure {
	limit := c.config.MaxCallsPerTurn
	if limit <= 0 || c.TurnID == "" {
		return nil
	}
	count, err := c.server.pool.store.Count(ctx, storeKey(c.scope(), c.Server, c.TurnID), turnTTL)
	if err != nil {
		return storeFailure(err)
	}
	if count > limit {
		return refusal(classify.BudgetExhausted, "This turn has made the %d calls to server %q that max_calls_per_turn allows.", limit, c.Server)
	}
	return nil
}

// send is the one call loop: get a session on an endpoint whose breaker admits the call,
// make an attempt, perhaps again, and record one outcome with each breaker.
func (c *call) send(ctx context.Context) (end outcome) {
	s := c.server
	if failure := cmp.Or(c.findTool(ctx, nil), c.route.pinToPause(ctx)); failure != nil {
		return outcome{failure: failure}
	}
	c.retries = retries{call: c}
	if c.config.balanced() {
		s.root.repeats.enter()
		defer func() {
			s.root.repeats.leave(c.retries.repeats, end.failure == nil || end.failure.Execution == classify.Answered)
		}()
	}
	ran := outcome{failure: c.inherited}
	for again := true; again; again = c.retries.shouldRetry(ctx, &end) {
		if end = c.sendOnce(ctx, &ran); end.session != nil || !c.config.balanced() {
			c.route.admission.outcome = after(c.route.admission.outcome, end)
		}
		if end.hold.Session != nil {
			s.withLock(c.route.admission.recordLocked) // The task is an answer, whatever becomes of it.
			end = c.followTask(c.onceSent(ctx), end)
		}
		if c.logAttempt(&end); end.failure != nil && end.failure.Execution == classify.MayHaveRun {
			ran, c.started, ctx = end, true, c.onceSent(ctx)
		}
	}
	if ran.session != nil {
		if end = after(ran, end); end.session != nil && c.info.Endpoint != "" { // The caller needs to know where it may have run.
			c.info.Generation, c.info.Endpoint = end.session.Generation, end.session.Backend.Label()
		}
	}
	s.withLock(c.route.admission.recordLocked)
	if warning := c.warning.Load(); warning != nil {
		c.info.Warning = *warning
	}
	return end
}

// after returns how a call stands after another attempt. If that did not start, an
// earlier one that may have run still decides.
func after(earlier, next outcome) outcome {
	if earlier.failure != nil && earlier.failure.Execution == classify.MayHaveRun && next.failure != nil && next.failure.Execution == classify.NotStarted {
		return earlier
	}
	return next
}

// sendOnce makes one attempt: it gets a session, sends the request, and classifies what came back.
// ran has the failure of an earlier attempt that may have run, if there was one.
func (c *call) sendOnce(ctx context.Context, ran *outcome) outcome {
	slot, failed := c.route.acquire(ctx)
	if failed != nil {
		return *failed
	}
	if failure := c.checkBeforeSending(ctx, slot.Session, ran); failure != nil {
		c.server.withLock(func() {
			slot.ReleaseLocked(time.Now())
			c.server.queue.dispatchLocked(slot.Session)
		})
		return outcome{failure: failure}
	}
	ctx = c.onceSent(ctx)
	reply := slot.Session.Conn.Send(c.withCredential(ctx), &c.request)
	c.server.root.resultSizes.note(c, len(reply.Result))
	return endedAttempt{c, slot.Session, &reply}.settle(ctx, &slot)
}

// checkBeforeSending covers what may have changed during the wait for a slot.
func (c *call) checkBeforeSending(ctx context.Context, session *backend.Session, ran *outcome) *Failure {
	e := endpointOf(session)
	if failure := c.route.checkOrigin(session); failure != nil {
		return failure
	}
	if failure := c.checkRoom(ctx); failure != nil {
		return failure
	}
	if failure := c.findTool(ctx, e); failure != nil {
		return failure
	}
	if ran.failure != nil && !c.retries.stillMayRepeat(ctx, e, ran) {
		// send reports the earlier failure in the place of this one.
		return refusal(ran.failure.Reason, "The tool is no longer safe to repeat.")
	}
	if failure := c.approval.check(ctx, e, ran); failure != nil {
		return failure
	}
	if ctx.Err() != nil {
		return cancelled(c.Server)
	}
	if c.owner != nil {
		return c.owner.beforeSending(c)
	}
	return nil
}

// onceSent returns the context for a request that has left, which a job keeps alive.
func (c *call) onceSent(ctx context.Context) context.Context {
	if c.job != nil {
		return c.job.life
	}
	return ctx
}
