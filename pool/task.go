package pool

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// The server's poll interval is kept within these bounds.
const minPollInterval, defaultPollInterval, maxPollInterval = 50 * time.Millisecond, time.Second, time.Minute

var errTaskTooLong = errors.New("the task has passed max_timeout")

// task is the rest of an attempt that the server has answered with an MCP task. Each
// request about it is an attempt of the call loop, but outside the breaker and the retry
// rule: it starts no tool, so it is simply made again until the server's silence has
// lasted for the timeout.
type task struct {
	call *call
	// state is the latest that the server has reported.
	state upstream.TaskState
	// endpoint and digest are the label and the digest of the one that has the task.
	endpoint, digest string
	// hold keeps the task's session open. It is the zero slot once that session is gone.
	hold backend.Slot
	// followed is nil until the held session is known to have the task.
	followed *upstream.Task
	// unconfirmed is set until a poll has shown that the id still names this task.
	unconfirmed bool
	// showsOldQuestions is set while the call's note has the questions of an earlier process.
	// inherited are those of them that can be answered on the held session.
	showsOldQuestions bool
	inherited         []upstream.Question

	// failingSince is when the first of the requests began that have failed in a row.
	failingSince time.Time
	retryAfter   time.Duration
	// reported is the latest status that was passed on as progress, and reports their number.
	reported string
	reports  int
	// fetch is set while a tasks/result is open, and gets its outcome.
	fetch chan outcome
	input taskInput
	// ended is set once nothing is left to cancel.
	ended bool
}

// followTask turns the outcome of an attempt that created a task into that of the task.
func (c *call) followTask(ctx context.Context, created outcome) outcome {
	t := &task{call: c, state: created.reply.Task.First, hold: created.hold, followed: created.reply.Task}
	t.endpoint, t.digest = c.info.Endpoint, endpointOf(created.session).digest
	end := t.follow(ctx)
	if end.failure != nil {
		// The retry rule must judge the request that started the tool, and never a poll.
		end.reply = created.reply
	}
	end.session = created.session
	return end
}

// follow polls a task to its end. Its outcome has no effect on the breaker, and if it is
// a failure, it never says that the tool did not start.
func (t *task) follow(ctx context.Context) outcome {
	c, began := t.call, time.Now()
	c.started = true
	ctx, cancel := context.WithTimeoutCause(ctx, c.request.MaxTimeout, errTaskTooLong)
	defer cancel()
	defer t.leave()
	if c.owner != nil {
		defer t.watchAsStarted(cancel)()
	}

	var end *outcome
	if t.state.Status != "" {
		if t.report(); t.state.Status == upstream.TaskWorking {
			end = t.wait(ctx)
		}
	}
	for end == nil {
		if end = t.poll(ctx); end == nil {
			end = t.wait(ctx)
		}
	}
	c.info.Upstream += time.Since(began)
	return outcome{reply: end.reply, failure: end.failure}
}

// leave cancels a task that may still be running, and lets its session go.
func (t *task) leave() {
	switch {
	case t.followed == nil:
	case t.isSuccessors(false):
		t.followed.HandOver()
	case !t.ended:
		t.followed.Cancel()
	}
	t.dropSession()
}

// wait returns nil when the next poll is due.
func (t *task) wait(ctx context.Context) *outcome {
	deadline, _ := ctx.Deadline()
	interval := min(cmp.Or(t.state.PollInterval, defaultPollInterval), maxPollInterval, time.Until(deadline)/2)
	if !t.failingSince.IsZero() {
		interval = min(max(interval, t.retryAfter), time.Until(t.failingSince.Add(t.call.request.Timeout)))
	}
	due := time.NewTimer(max(interval, minPollInterval))
	defer due.Stop()
	var changed <-chan struct{}
	if t.followed != nil && t.failingSince.IsZero() {
		changed = t.followed.Changed
	}
	select {
	case <-due.C:
	case <-ctx.Done():
	case <-t.call.server.pool.life.Done():
	case <-changed:
		await(ctx, nil, time.Now().Add(minPollInterval))
	case answer := <-t.input.answers:
		return t.noteAnswer(answer)
	case fetched := <-t.fetch:
		// Only a poll can tell whether an error is the tool's.
		if t.fetch = nil; fetched.failure == nil {
			t.ended = true
			return &fetched
		}
		return t.wait(ctx)
	}
	return nil
}

// poll asks for the task's state and acts on it. It returns nil if the task goes on.
func (t *task) poll(ctx context.Context) *outcome {
	began := time.Now()
	got := t.request(ctx, upstream.TaskRequest(upstream.MethodGetTask, t.state.ID))
	if got.failure != nil {
		return t.failed(ctx, got, began)
	}
	state := upstream.ReadTaskState(got.reply.Result)
	// A server that has restarted may have given the id to someone else's task.
	if (t.followed == nil || t.unconfirmed) && (state.CreatedAt == "" || state.CreatedAt != t.state.CreatedAt) {
		return t.lost()
	}
	if t.unconfirmed = false; t.followed == nil {
		t.followed = t.hold.Session.Conn.Follow(&t.call.request, t.state)
	}
	if t.save(); t.isSuccessors(false) {
		return t.handOver()
	}
	t.state.Status, t.state.Message, t.state.PollInterval = state.Status, state.Message, cmp.Or(state.PollInterval, t.state.PollInterval)
	t.ended = state.Status.IsTerminal()
	t.reviewQuestions(got.reply.Stateless)

	var end *outcome
	switch extension := got.reply.Stateless; {
	case state.Status == upstream.TaskCancelled:
		return t.fail(classify.Cancelled, "cancelled its task"+t.quoteStatus())
	case t.ended && extension:
		return t.answered(state.Answer())
	case t.ended:
		end = t.fetchResult(ctx)
	case state.Status == upstream.TaskInputRequired && extension:
		t.report()
		end = t.exchangeInput(ctx, got.reply.Result)
	case state.Status == upstream.TaskInputRequired:
		t.report()
		t.openFetch(ctx)
	case state.Status == upstream.TaskWorking:
		t.report()
	default:
		end = &outcome{failure: refusal(classify.BadResponse, "Server %q reported no status that a task can have.", t.call.Server)}
	}
	if end != nil && end.failure != nil && end.failure.Reason != classify.InputRequired && (!t.ended || end.failure.Execution != classify.Answered) {
		return t.failed(ctx, *end, began)
	}
	t.failingSince = time.Time{}
	return end
}

// failed decides what a failed request means for the task. It returns nil to go on.
func (t *task) failed(ctx context.Context, got outcome, began time.Time) *outcome {
	c, failure := t.call, got.failure
	if t.retryAfter = failure.RetryAfter; t.failingSince.IsZero() {
		t.failingSince = began
	}
	switch {
	case errors.Is(context.Cause(ctx), errTaskTooLong):
		return t.fail(classify.Timeout, "did not finish its task within the max_timeout of "+c.request.MaxTimeout.String())
	case t.isSuccessors(ctx.Err() != nil || c.server.pool.life.Err() != nil):
		return t.handOver()
	case ctx.Err() != nil:
		return t.fail(classify.Cancelled, "had not finished its task when the call was cancelled")
	case failure.Reason == classify.ResultTooLarge:
		return &got
	case failure.Reason == classify.SessionLost:
		return t.fail(classify.SessionLost, "has lost the private session that its task was on")
	case failure.Reason == classify.ShuttingDown, failure.Reason == classify.ServerNotFound:
		return t.fail(classify.ConnectionLost, "had not finished its task when toolpool closed the session")
	case got.reply != nil && got.reply.Verdict().Recovery == classify.RenewSession:
		t.dropSession()
	case failure.Reason == classify.UpstreamError && got.reply.DeniesTask():
		if fetched := t.awaitFetch(ctx); fetched != nil && fetched.failure == nil {
			t.ended = true
			return fetched // The server dropped the task as it sent the result.
		}
		return t.lost()
	}
	if time.Since(t.failingSince) < c.request.Timeout {
		return nil
	}
	end := t.fail(classify.Timeout, "gave no news of its task for "+c.request.Timeout.String())
	end.failure.Message += " The last try: " + failure.Message
	return end
}

// lost is the only end after which a tool that is safe to repeat is sent again.
func (t *task) lost() *outcome {
	t.ended = true
	return t.fail(classify.ConnectionLost, "no longer knows the task that it had created")
}

func (t *task) handOver() *outcome {
	return t.fail(classify.ShuttingDown, "has a task that another toolpool is to follow")
}

func (t *task) fail(reason classify.Reason, detail string) *outcome {
	return &outcome{failure: unfinished(reason, "%s The tool may have run.", t.call.server.env.SentenceAt(t.endpoint, detail))}
}

func (t *task) answered(reply upstream.Reply) *outcome {
	end := &outcome{reply: &reply}
	if verdict := reply.Verdict(); verdict.Reason != "" {
		end.failure = endedAttempt{t.call, t.hold.Session, &reply}.describe(verdict)
	}
	return end
}

func (t *task) quoteStatus() string {
	if t.state.Message == "" {
		return ""
	}
	return ": " + t.call.server.env.Quote(t.state.Message, backend.MaxQuote)
}

// report passes a new status on as progress.
func (t *task) report() {
	if status := cmp.Or(t.state.Message, string(t.state.Status)); status != t.reported {
		t.reported = status
		t.reports++
		t.followed.Report(t.reports, status)
	}
}

// openFetch opens the tasks/result on which a server of 2025-11-25 asks its questions.
// It stays open to the task's end, since closing it could lose a question.
func (t *task) openFetch(ctx context.Context) {
	if t.fetch != nil {
		return
	}
	fetch, about := make(chan outcome, 1), t.about(upstream.TaskRequest(upstream.MethodTaskResult, t.state.ID))
	t.fetch = fetch
	t.call.server.pool.requests.Go(func() { fetch <- about.sendOnce(ctx, &outcome{}) })
}

// awaitFetch returns nil if no tasks/result is open, or if it does not end in time.
func (t *task) awaitFetch(ctx context.Context) *outcome {
	fetch := t.fetch
	if t.fetch = nil; fetch == nil {
		return nil
	}
	select {
	case fetched := <-fetch:
		return &fetched
	case <-time.After(t.patience()):
	case <-ctx.Done():
	}
	return nil
}

// fetchResult gets the answer of a task of 2025-11-25 that has ended.
func (t *task) fetchResult(ctx context.Context) *outcome {
	end := t.awaitFetch(ctx)
	if end == nil || end.failure != nil {
		end = new(t.request(ctx, upstream.TaskRequest(upstream.MethodTaskResult, t.state.ID)))
	}
	if end.failure != nil && t.state.Status == upstream.TaskFailed && t.state.Message != "" {
		end.failure.Message += " Its task failed" + t.quoteStatus()
	}
	return end
}
