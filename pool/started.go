package pool

import (
	"container/list"
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/timer"
)

// retryDelay is the least time between tries of a started call that could not be sent.
const retryDelay = time.Second

// toSuccessor is the ending of a started call that this process cannot take further.
var toSuccessor ending

// startedCall is a call from [Calls.Start] that this process holds. It plays the
// caller's part: it makes the call as a job, waits out what keeps the call from being
// sent, and relays questions and responses. Its note says at each moment what a
// successor may do.
type startedCall struct {
	record *record
	// life ends when the call is cancelled.
	life   context.Context
	cancel context.CancelFunc
	// answers holds the first responses to the latest questions, and answered tells of them.
	answers  atomic.Pointer[signal]
	answered chan struct{}
	// job is the latest that the call has had. It stays open during a held pause.
	job *job
	// pause is the latest that is not held.
	pause *pause
	// handedOver is set once its task is for another process to follow.
	handedOver atomic.Bool
	// sessionGone is set if the call's private session was in another process.
	sessionGone bool
	// requestGone is set if the call is attached to a request in another process.
	requestGone bool
	// waiting is the call's place among those that wait for approval, if it has had one.
	waiting *waitingCall
	// decisions gets the first decision. listed is set once other replicas know that it waits for one.
	decisions chan decision
	listed    bool

	// These are guarded by the mu of [startedCalls]. line and place are set while the
	// call waits its turn, without a goroutine, and working while it has one of its
	// server's turns.
	line    *pendingLine
	place   *list.Element
	expiry  *timer.Timer
	working bool
}

func newStartedCall(r *record) *startedCall {
	s := &startedCall{record: r, answered: make(chan struct{}, 1), decisions: make(chan decision, 1)}
	s.life, s.cancel = context.WithCancel(context.Background())
	return s
}

func (s *startedCall) expires() time.Time { return time.UnixMilli(s.record.read().Expires) }

func (s *startedCall) onSignal(sent signal) {
	if sent.Cancel {
		s.cancel()
		s.record.pool.calls.started.hurry(s)
	} else if sent.Token != "" {
		s.takeAnswers(&sent)
	} else if sent.Decision != nil {
		s.takeDecision(*sent.Decision)
	}
}

// run takes the call to its end, or to where a successor has to go on with it. If
// the call has to wait for approval first, it returns that.
func (s *startedCall) run() *approval {
	end := s.begin()
	for end.result != nil && end.result.InputRequired != nil {
		end = s.ask(end.result.InputRequired)
	}
	if end.needsApproval() {
		return end.failure.approval
	}
	s.conclude(end)
	return nil
}

// conclude stores the call's ending, or leaves the call to a successor.
func (s *startedCall) conclude(end ending) {
	defer s.cancel()
	if end.failure != nil && end.failure.Execution == classify.NotStarted {
		end = s.refuse(end.failure)
	}
	if end == toSuccessor || s.record.lost.Load() || s.handedOver.Load() {
		s.leave()
		return
	}
	s.logUnseenAttempt(end.failure)
	end.info().Attempts = s.record.read().Attempts
	s.record.finish(end, "")
}

// begin takes the first step that the note allows. A new call's note says only that
// it has not been sent.
func (s *startedCall) begin() ending {
	switch n := s.record.read(); {
	case n.Approval.denied():
		return ending{failure: n.Approval.Decision.denial()}
	case n.Refused != "":
		return ending{failure: refusal(n.Refused, "The call ended before it was sent, and toolpool stopped before it had stored why.")}
	case n.Task != nil:
		return s.pickUp(&n)
	case s.sessionGone:
		return ending{failure: refusal(classify.SessionLost, "toolpool stopped, and the call's private session with it.")}
	case s.requestGone && !n.Sent:
		return ending{failure: withdrawn(classify.Cancelled)}
	case n.State == CallAwaitingApproval:
		return ending{failure: &Failure{approval: &n.Approval}}
	case !n.Sent:
		return s.send(nil, nil)
	case n.State == CallInputRequired && !strings.HasPrefix(n.Token, heldPrefix):
		s.pause = &pause{Requests: n.Questions, State: n.RequestState, Answered: n.Answered, Origin: n.PausedAt}
		return ending{result: &Result{InputRequired: &InputRequired{Token: n.Token, Requests: n.Questions}}}
	case n.Repeatable && !n.Asked:
		return s.send(nil, interrupted())
	default:
		return ending{failure: interrupted()}
	}
}

func interrupted() *Failure {
	return unfinished(classify.ConnectionLost, "toolpool stopped while the call was under way. The tool may have run.")
}

// refuse makes a failure that says NOT_STARTED true of the whole call. An outcome can
// fail to reach the store, so the note must first bar every successor from sending it.
func (s *startedCall) refuse(failure *Failure) ending {
	if s.record.read().Sent {
		failure.Execution = classify.MayHaveRun
		failure.Message += " An earlier attempt may have run."
	} else if !s.saveWithRetries(func(n *note) { n.Refused = failure.Reason }) {
		return toSuccessor
	}
	return ending{failure: failure}
}

// saveWithRetries gives up only if the call has another holder, or at a shutdown.
func (s *startedCall) saveWithRetries(change func(*note)) (saved bool) {
	for s.record.save(change) != nil {
		if s.record.lost.Load() || await(context.Background(), s.record.pool.open.Done(), time.Now().Add(retryDelay)) {
			return false
		}
	}
	return true
}

// leave does not block. A cancellation that has not taken effect goes with the call.
func (s *startedCall) leave() {
	r := s.record
	r.lease.Leave()
	if r.close(); s.life.Err() != nil {
		go func() { _ = r.pool.calls.records.signal(context.Background(), r.key, signal{Cancel: true}) }() // Nobody has been told that it ended.
	}
}
