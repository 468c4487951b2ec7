package pool

import (
	"slices"
	"strings"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
)

// This file tells operators why sessions fail to open and why they are lost.

// The keys of [Status.SessionsLost].
const (
	lostExited       = "exited"
	lostRejected     = "rejected"
	lostConnection   = "connection_lost"
	lostUnresponsive = "unresponsive"
)

// Bounds on what is kept of the things that a handshake ignored.
const maxIgnored, maxIgnoredBytes = 2, 240

func lossOf(recovery classify.Recovery) string {
	if recovery == classify.RenewSession {
		return lostRejected
	}
	return lostConnection
}

// lossOn calls a child's lost connection what it is.
func lossOn(conn *upstream.Session, loss string) string {
	if loss == lostConnection && conn.Info.Transport == upstream.Stdio {
		return lostExited
	}
	return loss
}

// connectOutcome returns the key of [Status.Connects] for a failure.
func connectOutcome(failed *upstream.Reply) string {
	switch reason := unavailableReason(failed); {
	case reason != classify.ServerUnavailable:
		return strings.ToLower(string(reason))
	case failed.Exited:
		return "exited"
	case failed.End == classify.TimedOut:
		return "timeout"
	case failed.End == classify.Lost:
		return "unreachable"
	default:
		return "bad_response"
	}
}

// logLoss takes mu. It runs once the child has gone, so that its stderr is complete.
func (s *server) logLoss(session *session, conn *upstream.Session) {
	var loss, detail string
	s.locked(func() { loss, detail = session.loss, session.lossDetail })
	if loss == "" {
		return
	}
	attrs := []any{"server", s.name, "generation", session.generation, "cause", loss, "error", detail}
	if stderr := conn.LastStderr(); stderr != "" {
		attrs = append(attrs, "stderr", stderr)
	}
	s.pool.host.Logger.Warn("session lost", attrs...)
}

// noteIgnored keeps nothing once calls have run, since it might quote them.
func (s *server) noteIgnored(session *session, what string) {
	if session.state != SessionConnecting {
		return
	}
	if what = s.quote(what, maxIgnoredBytes); !slices.Contains(session.ignored, what) {
		session.ignored = append(session.ignored[max(0, len(session.ignored)+1-maxIgnored):], what)
	}
}

// ignoredNote is a sentence to append to a failed or stalled handshake, or "".
func (session *session) ignoredNote() string {
	if len(session.ignored) == 0 {
		return ""
	}
	return " During the handshake toolpool " + strings.TrimRight(strings.Join(session.ignored, "; and "), ". ") + "."
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
