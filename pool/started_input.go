package pool

import (
	"context"
	"strings"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// ask puts a pause's questions in the note and waits for their responses. If it gets
// none, it returns what drive does. held is the job that made the pause.
func (s *startedCall) ask(input *InputRequired, held *job) (_ *Continuation, _ ending, ended bool) {
	p, n := s.record.pool, s.record.read()
	p.started.yield(s)
	// A stored pause can be handed over. A held one ends with its job, at a shutdown too.
	over := p.open.Done()
	if !strings.HasPrefix(input.Token, heldPrefix) {
		held = nil
	} else {
		over = held.finished
	}
	expiry := time.NewTimer(time.Until(s.expires()))
	defer expiry.Stop()

	var answers *signal
	for step := func(n *note) {
		n.State, n.Token, n.Questions, n.Asked = CallInputRequired, input.Token, input.Requests, true
	}; ; {
		var retry <-chan time.Time
		if step != nil && s.save(step) != nil {
			retry = time.After(retryDelay)
		} else if step = nil; answers != nil {
			return &Continuation{Token: input.Token, Responses: answers.Responses}, ending{}, false
		}
		var failure *Failure
		select {
		case <-retry:
		case got := <-s.answers:
			if answers == nil && got.Token == input.Token {
				answers, step = &got, func(n *note) { n.State, n.Token, n.Questions = CallRunning, "", nil }
			}
		case <-s.life.Done():
			failure = cancelledWhileAsking()
		case <-expiry.C:
			failure = unfinished(classify.CallExpired, "The call's questions were not answered within call_ttl. The tool may have run in part.")
		case <-over:
			if held == nil || p.draining() {
				return nil, ending{}, false
			}
			return nil, *held.ended, true
		}
		if failure != nil || s.lost && held != nil {
			p.dropPause(context.Background(), storeKey(n.Caller, n.Server, n.Tool, input.Token))
		}
		if failure != nil || s.lost {
			return nil, ending{failure: failure}, !s.lost
		}
	}
}
