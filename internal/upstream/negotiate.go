package upstream

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolpool/toolpool/classify"
)

const (
	newEra = mcp.LATEST_PROTOCOL_VERSION
	oldEra = mcp.LATEST_LEGACY_PROTOCOL_VERSION
	// discoverWait is what an older server that ignores server/discover costs, once.
	discoverWait = 3 * time.Second
)

// connect opens a session in the dialect that is known, or else detects it.
func (d *Dialer) connect(ctx context.Context, hooks Hooks) (*Session, *Reply) {
	d.mu.Lock()
	known := d.known
	d.mu.Unlock()

	transport := cmp.Or(d.cfg.Transport, known.transport)
	protocol := cmp.Or(d.cfg.Protocol, known.protocol)
	session, failed := d.open(ctx, hooks, cmp.Or(transport, HTTP), protocol)
	if failed != nil && transport == "" && suggestsSSE(failed) {
		if older, alsoFailed := d.open(ctx, hooks, SSE, protocol); alsoFailed == nil || alsoFailed.NeedsCredentials() {
			session, failed = older, alsoFailed
		} else if alsoFailed.streamed {
			alsoFailed.Detail = "opened the event stream of the older SSE transport, and then " + alsoFailed.Detail
			failed = alsoFailed
		}
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case failed == nil && session.stateless():
		d.known = dialect{session.Info.Transport, newEra}
	case failed == nil:
		d.known = dialect{session.Info.Transport, oldEra}
	case transport == Stdio && protocol == "" && failed.End == classify.TimedOut:
		d.known = dialect{Stdio, oldEra} // server/discover may be what made it hang.
	case !isOutage(failed) && failed.HTTPStatus < 500:
		d.known = dialect{}
	}
	return session, failed
}

// connectStateful prefers the older handshake over HTTP, because 2026-07-28 has no
// sessions. A child process is a session in either era.
func (d *Dialer) connectStateful(ctx context.Context, hooks Hooks) (*Session, *Reply) {
	d.mu.Lock()
	known := d.known
	d.mu.Unlock()
	if cmp.Or(d.cfg.Transport, known.transport, HTTP) == HTTP && d.cfg.Protocol == "" && known.protocol != oldEra {
		session, failed := d.open(ctx, hooks, HTTP, oldEra)
		// Only a refusal shows that there is no older handshake.
		if failed == nil || isOutage(failed) || failed.HTTPStatus >= 500 || failed.End == classify.Lost || failed.End == classify.TimedOut {
			return session, failed
		}
	}
	return d.connect(ctx, hooks)
}

// open connects over one transport. An empty protocol is detected.
func (d *Dialer) open(ctx context.Context, hooks Hooks, transport, protocol string) (*Session, *Reply) {
	if transport == SSE {
		protocol = cmp.Or(protocol, oldEra)
	}
	session, failed := d.start(ctx, hooks, transport)
	if failed != nil {
		return nil, failed
	}
	if protocol != "" {
		failed = session.handshake(ctx, protocol, 0)
	} else if failed = session.handshake(ctx, newEra, discoverWait); d.mayBeOlder(failed) {
		slow := failed.End == classify.TimedOut
		if failed = session.handshake(ctx, oldEra, 0); slow && failed != nil && failed.Error != nil {
			// It was no older server, only one that took long to start.
			failed = session.handshake(ctx, newEra, 0)
		}
		if failed != nil && session.Ended() {
			// Some older servers exit, sooner or later, on a method that they do not know.
			session.Close()
			return d.open(ctx, hooks, transport, oldEra)
		}
	}
	if failed != nil {
		failed.Exited, failed.streamed = transport == Stdio && session.Ended(), transport == SSE
		session.Close()
		failed.Stderr = session.LastStderr()
		return nil, failed
	}
	return session, nil
}

// mayBeOlder reports whether the outcome of server/discover calls for the older
// handshake. One 5xx or dropped connection must not downgrade a server for
// good, but one that always reacts that way must still get connected.
func (d *Dialer) mayBeOlder(failed *Reply) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	failedBefore := d.discoverFailed
	d.discoverFailed = false
	switch {
	case failed == nil || isOutage(failed):
		return false
	case d.endpoint != nil && (failed.HTTPStatus >= 500 || failed.End == classify.Lost):
		d.discoverFailed = true
		return failedBefore
	default:
		return true
	}
}

// isOutage reports whether a failed handshake says nothing about the dialect.
func isOutage(failed *Reply) bool {
	reason := failed.Verdict().Reason
	return !failed.Written || reason == classify.NeedsAuth || reason == classify.RateLimited || reason == classify.Cancelled
}

func suggestsSSE(failed *Reply) bool {
	return !isOutage(failed) && (failed.HTTPStatus/100 == 4 ||
		failed.HTTPStatus == http.StatusNotImplemented || failed.End == classify.Malformed)
}
