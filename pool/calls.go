package pool

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store/memory"
)

// This file is the API for calls that have a record: started ones, and those with an
// idempotency key. No failure of it says NOT_STARTED, since none can know. The pool
// does not check who asks.

// signalWait is how long an answer or a cancellation gets to show in the call's state.
const signalWait = 5 * time.Second

// StoreID returns the id of the store, which changes when it has lost its keys.
func (p *Pool) StoreID(ctx context.Context) (string, error) {
	id, err := p.store.ID(ctx)
	if err != nil {
		return "", storeFailure(err)
	}
	return id, nil
}

// StoreIsDurable reports whether the store outlives this process.
func (p *Pool) StoreIsDurable() bool {
	_, inMemory := p.store.(*memory.Store)
	return !inMemory
}

// CallTTL returns [Config.CallTTL] as it is in effect.
func (p *Pool) CallTTL() time.Duration { return time.Duration(p.callTTL.Load()) }

// GetCall describes a call, after waiting up to wait for it to end or to ask a
// question. It never starts a tool.
func (p *Pool) GetCall(ctx context.Context, ref CallRef, wait time.Duration) (*CallStatus, error) {
	return statusOf(p.awaitView(ctx, ref, wait, func(v *view) bool { return v.State.Ended() || v.State == CallInputRequired }))
}

// WatchCall sends a call's status and its latest progress, and then its progress, logs
// and changes of state. It returns after the last, or with the first error of send. A
// send that blocks loses progress and logs. Of a call that another replica holds,
// it sends no logs and only the latest progress.
func (p *Pool) WatchCall(ctx context.Context, ref CallRef, send func(CallUpdate) error) error {
	if failure := ref.check(); failure != nil {
		return failure
	}
	var sent note
	see := func(v *view) error {
		if v.State == sent.State && v.Token == sent.Token && v.Attempts == sent.Attempts {
			return nil
		}
		sent = v.note
		if err := send(CallUpdate{Status: v.status(v.end)}); err != nil || !v.State.Ended() {
			return err
		}
		return errDone
	}
	return p.follow(ctx, ref, see, func(n Notification) error { return send(CallUpdate{Notification: &n}) })
}

// AnswerCall gives a started call one JSON object for each of its questions, by id.
func (p *Pool) AnswerCall(ctx context.Context, ref CallRef, responses map[string]string) (*CallStatus, error) {
	v, err := p.awaitView(ctx, ref, 0, nil)
	switch {
	case err != nil:
		return nil, err
	case v.State != CallInputRequired:
		return nil, unfinished(classify.ContinuationExpired, "The call has no open questions. It is %s.", v.State)
	case !v.isStarted():
		return nil, unfinished(classify.InvalidRequest, "The call was made with CallTool, so a continuation of that request answers it.")
	}
	answers, failure := compactResponses(responses)
	if failure == nil {
		_, failure = (&Continuation{Responses: answers}).responsesTo(v.Questions)
	}
	if failure != nil {
		failure.Execution = classify.MayHaveRun
		return nil, failure
	}
	if err := p.signal(ctx, v.key, signal{Token: v.Token, Responses: answers}); err != nil {
		return nil, err
	}
	return statusOf(p.awaitView(ctx, ref, signalWait, func(now *view) bool { return now.Token != v.Token }))
}

// CancelCall cancels a call, on its server too, and waits briefly for it to end. Its
// failure then says whether the tool may have run. A call that has ended stays as it is.
func (p *Pool) CancelCall(ctx context.Context, ref CallRef) (*CallStatus, error) {
	v, err := p.awaitView(ctx, ref, 0, nil)
	switch {
	case err != nil || v.State.Ended():
		return statusOf(v, err)
	case v.Next != "":
		err = p.cancelPaused(ctx, v)
	default:
		err = p.signal(ctx, v.key, signal{Cancel: true})
	}
	if err != nil {
		return nil, err
	}
	return statusOf(p.awaitView(ctx, ref, signalWait, func(now *view) bool { return now.State.Ended() }))
}

// signal reaches the holder of a call, here or on another replica. A started call that
// seems to be here may have been adopted during a pause, so the store is told as well.
func (p *Pool) signal(ctx context.Context, key string, s signal) error {
	r := p.heldRecord(key)
	if r != nil {
		r.signal(s)
		if n := r.read(); !n.isStarted() {
			return nil
		}
	}
	if err := p.store.Signal(ctx, key, encode(s)); err != nil && r == nil {
		return unfinished(classify.StoreUnavailable, "The call cannot be reached: %v.", err)
	}
	return nil
}

func (ref *CallRef) check() *Failure {
	if ref.ID == "" && (ref.Server == "" || ref.IdempotencyKey == "") {
		return unfinished(classify.InvalidRequest, "A call is named by its id, or by its server and idempotency key.")
	}
	return nil
}

func statusOf(v *view, err error) (*CallStatus, error) {
	if err != nil {
		return nil, err
	}
	return v.status(v.end), nil
}
