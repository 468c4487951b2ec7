package pool

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/toolpool/toolpool/internal/budget"
	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	// maxQuestions bounds what one call can ask before it gets a response.
	maxQuestions = 16
	// refusalWait is how long a tool gets to end by itself after a refusal.
	refusalWait = time.Second
)

// job is a call that outlives its request. A call with an idempotency key goes on when
// its caller leaves, so that a repeat can collect the outcome. A call to a server that
// asks questions in the middle stays open while its caller finds the answers.
//
// Requests wait for a job one at a time. Each gets its next ending: a result, a
// failure, or a pause that a continuation resumes.
type job struct {
	call *call
	// life ends when the call is aborted. withdraw ends the call only if it has not
	// been sent.
	life            context.Context
	abort, withdraw context.CancelFunc
	// finished is closed once ended is set.
	finished chan struct{}

	mu sync.Mutex
	// waiting gets the next ending. It is nil while the job is paused, and once it has ended.
	waiting *attendee
	notify  func(Notification)
	// questions have not been put to the caller yet. refused is set if it takes none.
	questions []upstream.Question
	refused   bool
	// asked numbers the questions, so that a late response cannot answer a later one.
	asked int
	pause *pause
	// ended is kept if nobody was waiting for it.
	ended *ending
}

// ending is what one request gets: a result, which may ask for input, or a failure.
type ending struct {
	result  *Result
	failure *Failure
}

// attendee is a request that waits for a job.
type attendee struct {
	call *call
	// record is set if the ending is to be stored.
	record *record
	// mayLeave is set if the request has an idempotency key, by which a repeat can
	// collect the ending.
	mayLeave bool
	done     chan ending
}

func newAttendee(c *call) *attendee {
	return &attendee{call: c, mayLeave: c.IdempotencyKey != "", done: make(chan ending, 1)}
}

func (a *attendee) deliver(end ending) {
	if c := a.call; a.record != nil {
		if end.failure != nil {
			end.failure.keyChecked = true
		}
		next := ""
		if end.state() == CallInputRequired {
			next = storeKey(c.scope(), c.Server, c.IdempotencyKey, end.result.InputRequired.Token)
		}
		a.record.finish(end, next)
	}
	a.done <- end
}

// serveAsJob serves a request that starts a job, resumes one, or repeats one.
func (c *call) serveAsJob(ctx context.Context) ending {
	a := newAttendee(c)
	if c.IdempotencyKey != "" {
		var earlier ending
		if a.record, earlier = a.claimWithRoom(ctx); a.record == nil {
			return earlier
		}
		claimed := a.record.read()
		c.server.pool.calls.callChanged(claimed.status(ending{}))
	}
	if c.Continuation == nil {
		return a.startJob(ctx, c.begin).await(ctx, a)
	}
	j, failure := a.resume(ctx)
	if failure != nil {
		a.deliver(ending{failure: failure})
		return <-a.done
	}
	return j.await(ctx, a)
}

func (a *attendee) startJob(ctx context.Context, work func(context.Context) ending) *job {
	c := a.call
	j := &job{call: c, waiting: a, notify: c.Notify, finished: make(chan struct{})}
	// The request's context would keep its connection in memory, with all that the client left unread.
	j.life, j.abort = context.WithCancel(budget.With(context.Background(), budget.From(ctx)))
	var unsent context.Context
	unsent, j.withdraw = context.WithCancel(j.life)
	if c.job = j; ctx.Err() != nil {
		j.withdraw()
	}
	c.request.Hold = c.server.pool.Budget().Share(ctx)
	c.server.user.retain()
	c.server.pool.requests.Go(func() {
		defer c.request.Hold.Release()
		defer j.abort()
		defer close(j.finished)
		end := work(unsent)
		c.server.user.release() // Whoever learns of the end must find the user idle.
		j.finish(end)
	})
	return j
}

// await returns the job's next ending. If the request ends first, a call that has a
// key goes on, and one that has none is cancelled, since nobody could collect it.
func (j *job) await(ctx context.Context, a *attendee) ending {
	if a.record != nil {
		a.record.listen(func(s signal) {
			if s.Cancel {
				j.abort()
			}
		})
	}
	select {
	case end := <-a.done:
		return end
	case <-ctx.Done():
	}
	if !a.mayLeave {
		j.abort()
	} else if ended := a.record.noteLeft(); !ended {
		j.withdraw()
		return ending{failure: leftKeyedCall()}
	}
	return <-a.done
}

func (j *job) finish(end ending) {
	j.mu.Lock()
	if j.refused { // Whatever the tool made of the refusal, it must not pass for a success.
		end = ending{failure: j.call.inputNotAccepted()}
	}
	a := j.waiting
	j.waiting, j.ended = nil, &end
	if j.pause != nil {
		j.pause.callEnded(end.failure == nil)
	}
	j.mu.Unlock()
	if a != nil {
		a.deliver(end)
	}
}

// ask runs on the session's reader.
func (j *job) ask(questions []upstream.Question) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, question := range questions {
		j.admitLocked(question)
	}
	j.pauseIfAskedLocked()
}

func (j *job) admitLocked(question upstream.Question) {
	switch {
	case j.ended != nil:
		question.Refuse("The call has ended.")
	case !j.call.AcceptInput:
		question.Refuse("The caller takes no requests for input.")
		if !j.refused {
			j.refused = true
			time.AfterFunc(refusalWait, j.abort)
		}
	case len(j.questions) == maxQuestions:
		question.Refuse("Too many requests are waiting for the caller.")
	default:
		j.questions = append(j.questions, question)
	}
}

// pauseIfAskedLocked hands the questions to the request that waits, if there is one.
func (j *job) pauseIfAskedLocked() {
	a, c := j.waiting, j.call
	if a == nil || len(j.questions) == 0 {
		return
	}
	j.pause = &pause{Key: a.call.IdempotencyKey, job: j, questions: j.questions}
	for _, question := range j.questions {
		j.asked++
		request := newInputRequest(strconv.Itoa(j.asked), question.Method, question.Params)
		request.Guessed = question.Guessed
		j.pause.Requests = append(j.pause.Requests, request)
	}
	j.waiting, j.questions = nil, nil
	input := c.server.pool.calls.pauses.add(c, j.pause)
	// Storing the ending may block, which the session's reader must not.
	c.server.pool.requests.Go(func() { a.deliver(ending{result: &Result{InputRequired: input, Info: CallInfo{Attempts: 1}}}) })
}

// resume answers the questions of a pause, and reports false if that pause is over.
func (j *job) resume(p *pause, a *attendee, notify func(Notification), responses []string) bool {
	j.mu.Lock()
	if j.pause != p || !p.release() {
		j.mu.Unlock()
		return false
	}
	for i, question := range p.questions {
		question.Answer(responses[i])
	}
	j.pause, j.notify = nil, notify
	ended := j.ended
	if ended == nil {
		j.waiting = a
		j.pauseIfAskedLocked()
	}
	j.mu.Unlock()
	if ended != nil {
		a.deliver(*ended)
	}
	return true
}

// listener is a call as its session sees it.
type listener struct{ c *call }

func (l listener) Notify(method string, params []byte) {
	notify := l.c.Notify
	if j := l.c.job; j != nil {
		j.mu.Lock()
		notify = j.notify
		j.mu.Unlock()
	}
	if notify != nil {
		notify(Notification{Method: method, Params: params})
	}
}

func (l listener) Ask(questions ...upstream.Question) {
	if l.c.asked.Store(true); l.c.job == nil { // A reload has added the capability since the call began.
		for _, question := range questions {
			question.Refuse("The caller takes no requests for input.")
		}
		return
	}
	l.c.job.ask(questions)
}

func (l listener) MayHaveAsked(warning string) {
	if l.c.asked.Store(true); warning != "" {
		l.c.warning.Store(&warning)
	}
}
