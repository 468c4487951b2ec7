package pool

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/timer"
	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	// continuationTTL is how long a pause lasts once its request has ended at the server.
	continuationTTL = 10 * time.Minute
	// heldPrefix marks the tokens of pauses that are held in this process.
	heldPrefix = "held-"
)

// pause is a call that waits for its caller's responses.
//
// On 2026-07-28 the server has ended the request, so the pause is only data. It is
// stored as JSON that replicas of other releases read, and fields may only be added.
// An older server keeps the request open, so the pause is held with its job.
type pause struct {
	Requests []InputRequest `json:"requests"`
	// State is the JSON that the server wants back with the responses.
	State string `json:"state,omitempty"`
	// Answered holds toolpool's own responses, as members of a JSON object.
	Answered string `json:"answered,omitempty"`
	// Origin may be the only place that can read State.
	Origin origin `json:"origin,omitzero"`
	// Key is the idempotency key of the call, if it has one.
	Key string `json:"key,omitempty"`

	// The rest is set if the pause is held.
	job       *job
	questions []upstream.Question
	// release makes its token invalid, and reports whether it was still valid.
	release func() bool
}

// heldPauses finds held pauses by their tokens.
type heldPauses struct {
	byKey sync.Map
	// users holds, for each stored pause, what ends its hold on its user's server.
	users sync.Map
}

// holdUser keeps a user's child or session, which may have the state of a stored pause, while that lasts.
func (h *heldPauses) holdUser(c *call, tokenKey string) {
	s, parent, ttl := c.server, c.server.pool.open, continuationTTL
	if s.user == nil {
		return
	} else if c.owner != nil {
		parent, ttl = c.owner.life, time.Until(c.owner.expires())
	}
	s.user.retain()
	lasts, end := context.WithTimeout(parent, ttl)
	h.users.Store(tokenKey, &end)
	context.AfterFunc(lasts, func() {
		h.users.CompareAndDelete(tokenKey, &end)
		s.user.release()
	})
}

func (h *heldPauses) releaseUser(tokenKey string) {
	if end, found := h.users.Load(tokenKey); found {
		(*end.(*context.CancelFunc))()
	}
}

func (h *heldPauses) add(c *call, p *pause) *InputRequired {
	token := cmp.Or(p.job.inheritPauseLocked(p), heldPrefix+rand.Text())
	key := c.tokenKey(token)
	unwatch := context.AfterFunc(c.server.pool.open, p.job.abort) // No continuation gets in during a shutdown.
	p.release = func() bool {
		unwatch()
		return h.byKey.CompareAndDelete(key, p)
	}
	h.byKey.Store(key, p)
	return &InputRequired{Token: token, Requests: p.Requests}
}

// callEnded ends a held pause. If the question was a guess and the call has its
// result, another call has asked it, so the responses and the result are still wanted.
func (p *pause) callEnded(answered bool) {
	if answered && slices.ContainsFunc(p.Requests, func(r InputRequest) bool { return r.Guessed }) {
		release := p.release
		expiry := timer.AfterFunc(continuationTTL, func() { release() })
		p.release = func() bool {
			expiry.Release()
			return release()
		}
	} else {
		p.release()
	}
}

// tokenKey binds a token to the caller and the tool that it was issued for.
func (c *Call) tokenKey(token string) string { return storeKey(c.scope(), c.Server, c.Tool, token) }

// storePause keeps a pause in the store, and returns its questions for the caller. A
// started call keeps its own, in its note, which outlasts a restart on any store.
func (c *call) storePause(ctx context.Context, p *pause, token string) ending {
	p.Key = c.IdempotencyKey
	if c.owner != nil {
		c.owner.pause = p
	} else if err := c.server.pool.store.Stash(context.WithoutCancel(ctx), c.tokenKey(token), encode(p), continuationTTL); err != nil {
		return ending{failure: unfinished(classify.InputRequired, "Server %q asked for input, and toolpool could not keep the request: %v.", c.Server, err)}
	}
	c.server.pool.calls.pauses.holdUser(c, c.tokenKey(token))
	return ending{result: &Result{InputRequired: &InputRequired{Token: token, Requests: p.Requests}, Info: c.info}}
}

// resume gives the caller's responses to the call that asked for them, and returns
// the job that goes on with it.
func (a *attendee) resume(ctx context.Context) (*job, *Failure) {
	c := a.call
	token := c.Continuation.Token
	if c.Continuation.Abandon {
		c.server.pool.calls.dropPause(ctx, c.tokenKey(token))
		return nil, unfinished(classify.InputRequired, "Server %q asked for input, and got none.", c.Server)
	}
	if strings.HasPrefix(token, heldPrefix) {
		return a.resumeHeld(ctx)
	}
	p, failure := a.takePause(ctx, token)
	if failure != nil {
		return nil, failure
	}
	c.server.pool.calls.pauses.releaseUser(c.tokenKey(token))
	a.recordAs(ctx, p.Key)
	return a.startJob(ctx, func(ctx context.Context) (end ending) {
		var responses []string
		if responses, end.failure = c.Continuation.responsesTo(p.Requests); end.failure == nil {
			c.continueWith(p, responses)
			end = c.run(ctx)
		}
		if end.failure != nil && end.failure.Execution == classify.NotStarted {
			c.storePause(ctx, p, token) // If this fails, the next try learns that the token is gone.
		}
		return end
	}), nil
}

func (a *attendee) takePause(ctx context.Context, token string) (*pause, *Failure) {
	c := a.call
	if c.owner != nil {
		return c.owner.pause, nil
	}
	stored, err := c.server.pool.store.Take(ctx, c.tokenKey(token))
	if err != nil {
		return nil, storeFailure(err)
	}
	var p pause
	if json.Unmarshal(stored, &p) != nil {
		return nil, continuationExpired()
	}
	return &p, nil
}

func (a *attendee) resumeHeld(ctx context.Context) (*job, *Failure) {
	c := a.call
	held, _ := c.server.pool.calls.pauses.byKey.Load(c.tokenKey(c.Continuation.Token))
	p, found := held.(*pause)
	if !found {
		return nil, continuationExpired()
	}
	responses, failure := c.Continuation.responsesTo(p.Requests)
	if failure != nil {
		return nil, failure
	}
	if a.recordAs(ctx, p.Key); !p.job.resume(p, a, c.Notify, responses) {
		return nil, continuationExpired()
	}
	return p.job, nil
}

// recordAs stores the ending of a continuation that has no key under its call's, so
// that a repeat of that call gets it. The continuation goes on even if it cannot.
func (a *attendee) recordAs(ctx context.Context, key string) {
	c := a.call
	if c.IdempotencyKey == "" && key != "" {
		c.IdempotencyKey = key
		a.record, _ = a.claim(ctx)
	}
}

// dropPause makes a token invalid, and cancels the call that is held for it.
func (cs *Calls) dropPause(ctx context.Context, tokenKey string) {
	if held, found := cs.pauses.byKey.Load(tokenKey); found {
		held.(*pause).job.abort()
	} else {
		cs.pauses.releaseUser(tokenKey)
		_, _ = cs.pool.store.Take(ctx, tokenKey) // If this fails, it expires.
	}
}

func continuationExpired() *Failure {
	return unfinished(classify.ContinuationExpired, "The continuation's token was used, has expired, or was issued for another caller or tool.")
}

func (c *call) inputNotAccepted() *Failure {
	failure := unfinished(classify.InputRequired, "Server %q asked for input, and the request did not set accept_input.", c.Server)
	failure.Info = c.info
	return failure
}
