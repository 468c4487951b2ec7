package pool

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	// heldPrefix marks the tokens of calls that are held open in this process.
	heldPrefix = "held-"
	// maxQuestions bounds what one call can ask before it gets a response.
	maxQuestions = 16
	// refusalWait is how long a tool gets to end by itself after a refusal.
	refusalWait = time.Second
)

// hold is a call that runs apart from its caller. A server from before 2026-07-28
// asks its questions in the middle of a call, which must stay open while the
// caller is away to find the answers. The call's timeout bounds that.
type hold struct {
	questions chan upstream.Question
	done      chan ending
	// leave is the caller's cancellation, which a keyed call ignores once it has
	// been sent. abort is not ignored.
	leave, abort context.CancelFunc
	// notify is that of the request that waits for the call.
	notify atomic.Pointer[func(Notification)]

	// The rest is guarded by the mu of heldCalls. It is set while the caller is away.
	key      string
	asked    []upstream.Question
	requests []InputRequest
	unwatch  func() bool
	ended    bool
}

// heldCalls are those whose callers are away. Each takes a slot on a session,
// which bounds their number.
type heldCalls struct {
	mu    sync.Mutex
	byKey map[string]*hold
}

// listener is a call as its session sees it.
type listener call

func (l *listener) Notify(method string, params []byte) {
	notify := l.Call.Notify
	if l.hold != nil {
		notify = *l.hold.notify.Load()
	}
	if notify != nil {
		notify(Notification{Method: method, Params: params})
	}
}

func (l *listener) Ask(question upstream.Question) {
	if l.hold == nil {
		question.Refuse("The caller takes no requests for input.")
		return
	}
	l.asked.Store(true)
	select {
	case l.hold.questions <- question:
	default:
		question.Refuse("Too many requests are waiting for the caller.")
	}
}

func (l *listener) MayHaveAsked(warning string) {
	l.asked.Store(true)
	if warning != "" {
		l.warning.Store(&warning)
	}
}

// begin runs the call, apart from its caller if the server may ask questions.
func (c *call) begin(ctx context.Context) (*Result, *Failure) {
	if len(c.config.ClientCapabilities) == 0 {
		return c.run(ctx)
	}
	h := &hold{questions: make(chan upstream.Question, maxQuestions), done: make(chan ending, 1)}
	life, abort := context.WithCancel(context.WithoutCancel(ctx))
	attended, leave := context.WithCancel(life)
	h.leave, h.abort, c.hold = leave, abort, h
	h.notify.Store(&c.Notify)
	if c.detached != nil {
		c.detached = life
	}
	p := c.server.pool
	p.calls.Go(func() {
		defer abort()
		result, failure := c.run(attended)
		h.done <- ending{result, failure}
		p.held.end(h)
	})
	return c.attend(ctx, h)
}

// attend waits for a held call's end or its next questions.
func (c *call) attend(ctx context.Context, h *hold) (*Result, *Failure) {
	if c.hold == h {
		defer context.AfterFunc(ctx, h.leave)()
	} else if c.detached == nil { // Without a key, nobody could collect a continuation's outcome.
		defer context.AfterFunc(ctx, h.abort)()
	}
	for {
		select {
		case end := <-h.done:
			return end.result, end.failure
		case question := <-h.questions:
			if !c.AcceptInput {
				return c.refuseQuestions(h, question)
			}
			if input := c.park(h, question); input != nil {
				return &Result{InputRequired: input, Info: CallInfo{Attempts: 1}}, nil
			}
		}
	}
}

// refuseQuestions fails the call whatever the tool makes of the refusal, so that
// it cannot pass for an empty success.
func (c *call) refuseQuestions(h *hold, question upstream.Question) (*Result, *Failure) {
	defer time.AfterFunc(refusalWait, h.abort).Stop()
	for {
		question.Refuse("The caller takes no requests for input.")
		select {
		case question = <-h.questions:
		case <-h.done:
			return nil, c.inputNotAccepted(c.info)
		}
	}
}

// park makes the call findable by a token. It returns nil if the call has ended.
func (c *call) park(h *hold, first upstream.Question) *InputRequired {
	p := c.server.pool
	p.held.mu.Lock()
	defer p.held.mu.Unlock()
	if h.ended {
		return nil
	}
	h.asked, h.requests = []upstream.Question{first}, nil
	for range len(h.questions) {
		h.asked = append(h.asked, <-h.questions)
	}
	for i, question := range h.asked {
		h.requests = append(h.requests, newInputRequest(strconv.Itoa(i+1), question.Method, question.Params))
		h.requests[i].Guessed = question.Guessed
	}
	token := heldPrefix + rand.Text()
	h.key = c.tokenKey(token)
	p.held.byKey[h.key] = h
	h.unwatch = context.AfterFunc(p.open, h.abort) // No continuation gets in during a shutdown.
	return &InputRequired{Token: token, Requests: h.requests}
}

func (c *call) resumeHeld(ctx context.Context) (*Result, *Failure) {
	h, failure := c.answerHeld()
	if failure != nil {
		return nil, failure
	}
	return c.attend(ctx, h)
}

func (c *call) answerHeld() (*hold, *Failure) {
	held := &c.server.pool.held
	held.mu.Lock()
	defer held.mu.Unlock()
	h := held.byKey[c.tokenKey(c.Continuation.Token)]
	if h == nil {
		return nil, continuationExpired()
	}
	responses, failure := c.responsesTo(h.requests)
	if failure != nil {
		return nil, failure
	}
	held.remove(h)
	h.notify.Store(&c.Notify)
	for i, question := range h.asked {
		question.Answer(responses[i])
	}
	return h, nil
}

func (held *heldCalls) end(h *hold) {
	held.mu.Lock()
	defer held.mu.Unlock()
	h.ended = true
	held.remove(h)
}

func (held *heldCalls) remove(h *hold) {
	if held.byKey[h.key] == h {
		delete(held.byKey, h.key)
		h.unwatch()
	}
}
