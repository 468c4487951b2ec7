package pool

import (
	"strings"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// leaseCheck is how often a call with open questions saves its note again. That is how
// a replica that was paused learns that the call has been adopted.
const leaseCheck = 30 * time.Second

// ask puts a pause's questions to whoever follows the call, and continues it with their responses.
func (s *startedCall) ask(input *InputRequired) ending {
	p := s.record.pool
	p.calls.started.yield(s)
	// A stored pause can be handed over. A held one ends with its job, at a shutdown too.
	held, over := strings.HasPrefix(input.Token, heldPrefix), p.open.Done()
	if held {
		over, s.pause = s.job.finished, &pause{}
	}
	answers, end := s.awaitAnswers(input, over)
	if answers != nil {
		end = s.send(&Continuation{Token: input.Token, Responses: answers.Responses}, nil)
	}
	if held && end.result == nil {
		return s.endHeld(end)
	}
	return end
}

// endHeld ends the job of a held pause. If that had ended by itself while its
// questions were open, its own ending is the call's.
func (s *startedCall) endHeld(end ending) ending {
	s.job.abort()
	<-s.job.finished
	if end != toSuccessor && end.failure.Reason != classify.ContinuationExpired {
		return end
	} else if own := *s.job.ended; own.state() != CallCancelled || !s.record.pool.draining() {
		return own
	}
	return toSuccessor
}

// awaitAnswers keeps the questions in the note until they are answered. Without
// responses it returns an ending, which is toSuccessor once over is closed.
func (s *startedCall) awaitAnswers(input *InputRequired, over <-chan struct{}) (*signal, ending) {
	expiry := time.NewTimer(time.Until(s.expires()))
	defer expiry.Stop()
	ids := s.job.questionIDs()
	for {
		answers := s.answers.Load()
		answered := answers != nil && answers.Token == input.Token
		err := s.record.save(func(n *note) {
			n.State, n.Token, n.Questions, n.Asked = CallInputRequired, input.Token, input.Requests, true
			n.QuestionIDs, n.RequestState, n.Answered, n.PausedAt = ids, s.pause.State, s.pause.Answered, s.pause.Origin
			if answered {
				n.closeQuestions()
			}
		})
		saveAgain := leaseCheck
		switch {
		case s.record.lost.Load():
			return nil, toSuccessor
		case err != nil:
			saveAgain = retryDelay
		case answered:
			return answers, ending{}
		}
		select {
		case <-s.answered:
		case <-time.After(saveAgain):
		case <-s.life.Done():
			return nil, ending{failure: cancelledWhileAsking()}
		case <-expiry.C:
			return nil, ending{failure: unfinished(classify.CallExpired, "The call's questions were not answered within call_ttl. The tool may have run in part.")}
		case <-over:
			return nil, toSuccessor
		}
	}
}

// takeAnswers keeps the first responses to the open questions, and drops all others.
func (s *startedCall) takeAnswers(sent *signal) {
	earlier := s.answers.Load()
	if sent.Token != s.record.read().Token || earlier != nil && earlier.Token == sent.Token || !s.answers.CompareAndSwap(earlier, sent) {
		return
	}
	select {
	case s.answered <- struct{}{}:
	default:
	}
}
