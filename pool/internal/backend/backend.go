// Package backend keeps sessions to one endpoint under one identity. A backend
// connects, backs off, probes its sessions and has a breaker. It knows nothing of
// calls beyond how each attempt ended, and reports its changes to its [Owner].
//
// Methods whose names end in Locked, and the fields of a [Session], need [Env.Mu].
// None of them does I/O.
package backend

import (
	"slices"
	"time"

	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/breaker"
)

// State is where a backend stands, in the words of pool.ServerState.
type State string

// The states of a backend.
const (
	Idle          State = "IDLE"
	Connecting    State = "CONNECTING"
	Ready         State = "READY"
	Reconnecting  State = "RECONNECTING"
	Parked        State = "PARKED"
	NeedsAuth     State = "NEEDS_AUTH"
	Misconfigured State = "MISCONFIGURED"
)

// Settings can change while sessions stay open. See pool.ServerConfig.
type Settings struct {
	ConnectTimeout, IdleTimeout, KeepaliveInterval time.Duration
	MaxSessions, MaxInFlight, MaxMessageBytes      int
	BreakerThreshold                               int
	BreakerCooldown                                time.Duration
	Reconnect                                      Backoff
}

// Backend is one endpoint under one identity.
type Backend struct {
	// Breaker needs the lock.
	Breaker *breaker.Breaker

	env      *Env
	settings Settings
	// dialer is nil if the server is disabled or its settings have a problem.
	dialer *upstream.Dialer
	// active is set while the backend should have a shared session.
	active   bool
	lastUsed time.Time

	sessions sessions
	// wantMore is set when a call has had to share a session.
	wantMore bool
	// exiting has a channel for each closed session whose child may still be running.
	exiting []<-chan struct{}
	// answers counts the answered calls.
	answers uint64

	info   upstream.Info
	outage outage
	health health
}

// New returns a backend that does nothing until it has been given a dialer.
func New(env *Env) *Backend {
	return &Backend{env: env, Breaker: breaker.New(env.Owner.BreakerChangedLocked)}
}

// ConfigureLocked applies settings, and has a backend that is down tried at once.
func (b *Backend) ConfigureLocked(settings Settings) {
	b.settings = settings
	b.Breaker.Threshold, b.Breaker.Cooldown = settings.BreakerThreshold, settings.BreakerCooldown
	if b.dialer != nil {
		b.dialer.SetMessageLimit(settings.MaxMessageBytes)
	}
	b.outage.retryNow()
}

// RestartLocked replaces the dialer, which may be nil, and forgets all that was
// learned through the old one. The backend connects if it is eager or was active.
func (b *Backend) RestartLocked(dialer *upstream.Dialer, eager bool, cause string) {
	b.dialer, b.active, b.lastUsed = dialer, dialer != nil && (eager || b.active), time.Now()
	b.info, b.outage, b.health = upstream.Info{}, outage{}, health{}
	b.ConfigureLocked(b.settings)
	b.Breaker.Reset(cause)
	b.retireLocked(b.sessions, cause)
}

// StopLocked retires every session, and opens no more until a restart.
func (b *Backend) StopLocked(cause string) {
	b.active = false
	b.retireLocked(b.sessions, cause)
}

// ActivateLocked makes sure that the backend is, or will be, connected.
func (b *Backend) ActivateLocked(cause string) {
	b.lastUsed, b.active = time.Now(), b.dialer != nil
	b.env.Owner.ChangedLocked(cause)
}

// WakeLocked is ActivateLocked for a request that does not wait in the queue. It
// has a backend that is down tried early.
func (b *Backend) WakeLocked(cause string) {
	b.outage.wanted = b.sessions.count(SessionReady)+b.sessions.count(SessionConnecting) == 0
	b.ActivateLocked(cause)
}

// ReconnectLocked replaces the shared sessions at once and resets the breaker.
func (b *Backend) ReconnectLocked(cause string) {
	b.outage = outage{tried: b.outage.tried}
	b.health.forgetRefusal()
	b.Breaker.Reset(cause)
	b.ActivateLocked(cause)
	b.retireLocked(b.sessions.shared(), cause)
}

func (b *Backend) retireLocked(retiring sessions, cause string) {
	for _, session := range slices.Clone(retiring) {
		session.RetireLocked(cause)
	}
	b.env.Owner.ChangedLocked(cause)
}

// StateLocked derives the backend's state.
func (b *Backend) StateLocked() State {
	switch {
	case b.health.needsAuth:
		return NeedsAuth
	case b.sessions.count(SessionReady) > 0:
		return Ready
	case !b.active:
		return Idle
	case b.outage.last != nil && b.outage.last.Misconfigured():
		return Misconfigured
	case b.outage.failures >= b.settings.Reconnect.ParkAfter:
		return Parked
	case !b.outage.tried:
		return Connecting
	default:
		return Reconnecting
	}
}

// SessionsLocked returns all sessions that are not closed, oldest first. The slice
// must not be changed, or kept once the lock is released.
func (b *Backend) SessionsLocked() []*Session { return b.sessions }

// Status describes a backend, but for its sessions and its breaker.
type Status struct {
	// Dialer is nil if the backend has none.
	Dialer *upstream.Dialer
	// Info is from the latest shared session, with its texts masked and cut.
	Info      upstream.Info
	LastError string
	// NextAttempt is zero unless the backend is waiting to be tried again.
	NextAttempt time.Time
}

// StatusLocked describes the backend.
func (b *Backend) StatusLocked() Status {
	status := Status{Dialer: b.dialer, Info: b.info, LastError: b.health.lastError}
	if b.active && b.sessions.count(SessionReady)+b.sessions.count(SessionConnecting) == 0 {
		status.NextAttempt = b.outage.nextConnect(b.env.Owner.WaitingLocked())
	}
	return status
}

// sessions holds shared and private ones, oldest first.
type sessions []*Session

// count counts the shared sessions in a state.
func (all sessions) count(state SessionState) (count int) {
	for _, session := range all {
		if !session.Private && session.State == state {
			count++
		}
	}
	return count
}

func (all sessions) shared() sessions {
	return slices.DeleteFunc(slices.Clone(all), func(session *Session) bool { return session.Private })
}
