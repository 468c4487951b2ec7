package pool

import (
	"context"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// origin is where a call was paused. Any other endpoint, or the same one on another revision
// of MCP, might not know the state of the pause, and would start the tool again.
type origin struct {
	// Digest and Label are those of the endpoint. Label is only for messages.
	Digest   string `json:"digest"`
	Label    string `json:"label,omitempty"`
	Protocol string `json:"protocol"`
}

func originOf(session *backend.Session) origin {
	return origin{Digest: endpointOf(session).digest, Label: session.Backend.Label(), Protocol: session.Conn.Info.ProtocolVersion}
}

// pinToPause sends a continuation to its origin, if the server has several endpoints.
func (rt *route) pinToPause(ctx context.Context) *Failure {
	s := rt.call.server
	if rt.pinned = nil; rt.pausedAt == (origin{}) || !s.config.Load().balanced() {
		return nil
	}
	if rt.pinned = s.endpoints.find(ctx, func(e *endpoint) bool { return e.digest == rt.pausedAt.Digest }); rt.pinned == nil {
		return rt.originChanged()
	}
	return nil
}

// checkOrigin comes just before the send, since a reload or a reconnect may come during the wait for a session.
func (rt *route) checkOrigin(session *backend.Session) *Failure {
	if rt.pausedAt == (origin{}) {
		return nil
	}
	if now := originOf(session); now.Digest != rt.pausedAt.Digest || now.Protocol != rt.pausedAt.Protocol {
		return rt.originChanged()
	}
	return nil
}

func (rt *route) originChanged() *Failure {
	const detail = "has changed its endpoints or its revision of MCP since it paused the call"
	return unfinished(classify.ContinuationExpired, "%s", rt.call.server.env.SentenceAt(rt.pausedAt.Label, detail))
}
