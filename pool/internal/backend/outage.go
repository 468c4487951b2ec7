package backend

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
)

// earlyConnectGap bounds how often calls can have a backend that is down tried early.
// Calls that another backend can take do so less often.
const earlyConnectGap, passedOverGap = time.Second, 5 * time.Second

// Backoff paces connects. See pool.ReconnectConfig.
type Backoff struct {
	Backoff       time.Duration
	MaxBackoff    time.Duration
	ParkAfter     int
	ProbeInterval time.Duration
}

// ConnectFailure is a failed handshake as a call sees it: nothing was started.
type ConnectFailure struct {
	Reason     classify.Reason
	Message    string
	HTTPStatus int
	// Lasting is set if calls should not wait for the next try.
	Lasting bool

	generation uint64
	// tokenOutage is set if the source of the token is down, which is no strike.
	tokenOutage bool
}

// Misconfigured reports whether the settings cannot work.
func (f *ConnectFailure) Misconfigured() bool { return f.Reason == classify.Misconfigured }

func connectReason(failed *upstream.Reply) classify.Reason {
	switch reason := failed.Verdict().Reason; {
	case failed.Misconfigured:
		return classify.Misconfigured
	case reason == classify.NeedsAuth || reason == classify.RateLimited:
		return reason
	default:
		return classify.ServerUnavailable
	}
}

// outage is what is known about a backend's trouble in getting a working session.
type outage struct {
	// tried is set once the first connect has ended, in whatever way.
	tried bool
	// failures counts the failed connects, and the sessions that were lost before
	// they had done any work, since a session last did.
	failures int
	// last is why the latest connect failed, or nil if it worked.
	last *ConnectFailure
	// attempt is the generation of the latest connect, and struck the latest that
	// has cost a strike.
	attempt, struck uint64

	// next is when backoff allows a connect. Calls can bring that forward, but not
	// before notBefore, which the server itself has asked for.
	next, notBefore time.Time
	// wanted asks for an early connect on behalf of a request that does not wait.
	wanted    bool
	lastEarly time.Time
}

// backOff plans the next connect after a failure. An early one does not count, or
// a busy caller would park a server within seconds.
func (o *outage) backOff(config Backoff, early bool) {
	if !early {
		o.failures++
	}
	delay := config.ProbeInterval
	if o.failures < config.ParkAfter {
		delay = config.Backoff
		for doublings := o.failures - 1; doublings > 0 && delay < config.MaxBackoff; doublings-- {
			delay *= 2
		}
		delay = min(delay, config.MaxBackoff)
	}
	o.next = time.Now().Add(delay - rand.N(delay/5+1))
}

func (o *outage) retryNow() { o.next, o.notBefore = time.Time{}, time.Time{} }

// nextConnect is when a backend without a session is tried next.
func (o *outage) nextConnect(callsWait bool) time.Time {
	at := o.next
	if early := o.lastEarly.Add(earlyConnectGap); (callsWait || o.wanted) && early.Before(at) {
		at = early
	}
	if o.notBefore.After(at) {
		return o.notBefore
	}
	return at
}

// connectFailedLocked handles the failure to open a session.
func (b *Backend) connectFailedLocked(session *Session, failed *upstream.Reply) {
	if session.State != SessionConnecting {
		return // The attempt is no longer wanted.
	}
	failure := &ConnectFailure{
		Reason: connectReason(failed), Message: b.Sentence(failed.Detail) + session.IgnoredLocked(), HTTPStatus: failed.HTTPStatus,
		generation: session.Generation, tokenOutage: failed.End == classify.TokenOutage,
	}
	b.env.Connects[connectOutcome(failed)]++
	if !session.Private {
		b.outage.tried = true
		b.outage.backOff(b.settings.Reconnect, session.early)
		if failure.Reason == classify.RateLimited {
			b.outage.notBefore = time.Now().Add(min(failed.RetryAfter, b.settings.Reconnect.ProbeInterval))
		}
		if failure.Reason == classify.NeedsAuth && b.shared != nil { // Only the user can help, so their next request tries again.
			b.outage.next = time.Now().Add(b.settings.Reconnect.ProbeInterval)
		}
		b.health.fail(failure.Message)
		if b.sessions.count(SessionReady) == 0 {
			b.outage.last = failure
			b.health.judgeCredentials(failure.Message, failure.Reason == classify.NeedsAuth)
			failure.Lasting = failure.Reason != classify.ServerUnavailable || b.StateLocked() == Parked
		}
	}
	b.Owner.ConnectFailedLocked(session, failure)
	if session.closeLocked(failure.Message); b.shared != nil {
		b.shared.userFailedLocked(failure)
	}
}

// Outage says why a backend has no shared session.
type Outage struct {
	ConnectFailure
	// RetryAt is when a call can have it tried again, or zero if a try is under way.
	RetryAt time.Time
	// Blame is set if giving up on the backend is a strike.
	Blame *Blame
}

// OutageLocked says why the backend has no shared session.
func (b *Backend) OutageLocked() Outage {
	o := Outage{ConnectFailure: ConnectFailure{Reason: classify.ServerUnavailable, Message: b.Sentence("is still connecting")}}
	if b.outage.last != nil {
		o.ConnectFailure = *b.outage.last
	} else if b.health.lastError != "" {
		o.Message = b.health.lastError + " It has no new session yet."
	}
	underWay := false
	for _, session := range b.sessions.shared() {
		// A session whose connect has just failed is closed right after this.
		if session.State == SessionConnecting && (b.outage.last == nil || b.outage.last.generation != session.Generation) {
			if underWay = true; !strings.HasSuffix(o.Message, session.IgnoredLocked()) {
				o.Message += session.IgnoredLocked()
			}
		}
	}
	if b.active && !underWay {
		o.RetryAt = b.outage.nextConnect(true)
	}
	if o.Reason == classify.ServerUnavailable && b.outage.tried && !o.tokenOutage {
		o.Blame = &Blame{connect: b.outage.attempt}
	}
	return o
}

// AbandonedLocked counts a strike for a call that has given up on the backend without
// having been admitted by its breaker.
func (b *Backend) AbandonedLocked(o *Outage) {
	if o.Blame != nil && b.claimStrikeLocked(*o.Blame) {
		b.Breaker.Strike(o.Message)
	}
}

// PassOverLocked notes a call that may go to another backend. It has this one tried early
// if it is down, or a replica that was slow to restart would stay parked and unused.
func (b *Backend) PassOverLocked() {
	if o := &b.outage; o.last != nil && !o.wanted && time.Since(o.lastEarly) >= passedOverGap {
		o.wanted = true
		b.Owner.ChangedLocked("")
	}
}

// FirstConnectLocked reports whether no connect has ended since the backend started.
func (b *Backend) FirstConnectLocked() bool { return !b.outage.tried }

// RateLimitedLocked reports whether the server has asked not to be tried yet.
func (b *Backend) RateLimitedLocked() bool {
	return b.outage.last != nil && time.Now().Before(b.outage.notBefore)
}
