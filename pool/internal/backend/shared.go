package backend

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
)

// This file lets the users of one endpoint find out together that it is down. A backend
// with [Settings.ForUsers] opens no session. When a user's connect fails, it checks the
// endpoint as nobody, and while that fails its outage is that of all its users.

// users are the backends that share the outages of one with [Settings.ForUsers].
type users struct {
	backends map[*Backend]struct{}
	// ready counts their sessions that are.
	ready int
	// checking is set while a check is under way.
	wantsCheck, checking bool
	// mayTry lets one user connect in spite of the outage, since a server may fail only
	// the requests that have no token.
	mayTry bool
}

// ShareLocked makes b one user's backend to the endpoint of shared, until it is stopped.
func (b *Backend) ShareLocked(shared *Backend) {
	if b.shared = shared; shared.users.backends == nil {
		shared.users.backends = map[*Backend]struct{}{}
	}
	shared.users.backends[b] = struct{}{}
}

// Shared returns what ShareLocked was given, or nil.
func (b *Backend) Shared() *Backend { return b.shared }

// CredentialsChangedLocked starts afresh if the earlier ones were refused.
func (b *Backend) CredentialsChangedLocked(cause string) {
	if b.health.needsAuth {
		b.outage.tried = false
		b.ReconnectLocked(cause)
	}
}

// countReadyLocked follows a user's session into the ready state, or out of it.
func (b *Backend) countReadyLocked(change int) {
	switch b.users.ready += change; {
	case change > 0 && (b.users.ready == 1 || b.outage.last != nil):
		b.reachedLocked("A user has a session.")
	case b.users.ready == 0:
		b.Owner.ChangedLocked("No user has a session.")
	}
}

// userFailedLocked has the endpoint checked after a failed connect that may not be the user's own.
// A refusal ends an outage only if the server sent it: a user without a login sends nothing.
func (b *Backend) userFailedLocked(failure *ConnectFailure) {
	if failure.Misconfigured() || failure.Reason == classify.ServerUnavailable && !b.Dialer.StartsChildren() {
		b.users.wantsCheck = b.outage.last == nil && !b.users.checking
		b.Owner.ChangedLocked("")
	} else if failure.Reason != classify.ServerUnavailable && failure.HTTPStatus != 0 && b.outage.last != nil {
		b.reachedLocked("The server can be reached again.")
	}
}

func (b *Backend) checkIfDueLocked(schedule *Schedule) {
	if b.users.checking || !b.users.wantsCheck && b.outage.last == nil || !schedule.Due(b.outage.nextConnect(false)) {
		return
	}
	early := b.outage.next.After(schedule.Now)
	if early {
		b.outage.lastEarly = schedule.Now
	}
	b.users.wantsCheck, b.users.checking, b.users.mayTry, b.outage.wanted = false, true, false, false
	ctx, cancel := context.WithTimeoutCause(b.env.Open, min(b.settings.ConnectTimeout, probeLimit), upstream.ErrTimeout)
	b.env.Workers.Go(func() {
		defer cancel()
		failed := b.Dialer.Check(ctx)
		b.env.withLock(func() {
			if b.users.checking = false; failed == nil {
				b.reachedLocked("The server can be reached again.")
			} else if b.env.Open.Err() == nil {
				b.unreachedLocked(failed, early)
			}
		})
	})
}

func (b *Backend) reachedLocked(cause string) {
	over := b.outage.last
	b.outage = outage{}
	b.health.recover()
	if b.Owner.ChangedLocked(cause); over == nil {
		return
	}
	for user := range b.users.backends {
		if user.outage.last == over {
			user.outage.failures = 0
			user.outage.retryNow()
			user.Owner.ChangedLocked(cause)
		}
	}
}

func (b *Backend) unreachedLocked(failed *upstream.Reply, early bool) {
	failure := &ConnectFailure{Reason: connectReason(failed), Message: b.Sentence(failed.Detail), HTTPStatus: failed.HTTPStatus}
	begins := b.outage.last == nil
	b.outage.tried, b.outage.last = true, failure
	b.outage.backOff(b.settings.Reconnect, early)
	b.health.fail(failure.Message)
	failure.Lasting = b.StateLocked() != Reconnecting
	b.users.mayTry = failure.Lasting && (failed.Written || b.Dialer.StartsChildren())
	b.Owner.ChangedLocked(failure.Message)
	for user := range b.users.backends {
		if user.takeSharedOutageLocked() {
			user.Owner.ConnectFailedLocked(nil, failure)
		} else if begins { // Or each user would find out with a call that may have run.
			for _, session := range user.sessions.shared() {
				session.startProbeLocked(whenIdle)
			}
		}
	}
}

// takeSharedOutageLocked reports false if the backend needs no session, has one, or is opening one.
func (b *Backend) takeSharedOutageLocked() bool {
	if !b.active || b.sessions.count(SessionReady)+b.sessions.count(SessionConnecting) > 0 {
		return false
	}
	if shared := &b.shared.outage; b.outage.last != shared.last {
		b.outage.tried, b.outage.last, b.outage.failures, b.outage.next = true, shared.last, shared.failures, shared.next
		b.health.judgeCredentials(shared.last.Message, false)
		b.Owner.ChangedLocked(shared.last.Message)
	}
	return true
}

// awaitsCheckLocked reports whether a user's backend must leave the connecting to the shared one.
func (b *Backend) awaitsCheckLocked(callsWait bool) bool {
	shared := b.shared
	if shared == nil || shared.outage.last == nil {
		return false
	}
	if !b.takeSharedOutageLocked() || !callsWait && !b.outage.wanted {
		return true
	}
	if callsWait && shared.users.mayTry && time.Since(shared.outage.lastEarly) >= earlyConnectGap {
		shared.users.mayTry, shared.outage.lastEarly = false, time.Now()
		b.outage.retryNow()
		return false
	}
	b.outage.wanted, shared.outage.wanted = false, true
	shared.Owner.ChangedLocked("")
	return true
}

// awaitsUserLocked reports whether a user lacks credentials and has asked for nothing since.
// Thousands of users may never log in, so nothing looks for their tokens in the background.
func (b *Backend) awaitsUserLocked(callsWait bool) bool {
	return b.shared != nil && b.outage.last != nil && b.outage.last.Reason == classify.NeedsAuth &&
		!callsWait && !b.outage.wanted && !b.Owner.WatchedLocked()
}
