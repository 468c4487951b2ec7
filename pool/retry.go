package pool

import (
	"context"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// retries is what a call has used up.
type retries struct {
	// sent is the number of attempts, and counted that of the retries within max_attempts.
	sent, counted int
	// A rejected session, a refresh of credentials and a new schema each allow one more.
	renewed, refreshed, relisted bool
	lastEnded                    time.Time
	// newestAtFirst is the server's latest generation at the first attempt.
	newestAtFirst uint64
}

func (r *retries) noteAttempt(slot *backend.Slot, ended time.Time) {
	if r.sent++; r.sent == 1 {
		r.newestAtFirst = slot.Newest
	}
	r.lastEnded = ended
}

// shouldRetry is the whole retry rule.
func (c *call) shouldRetry(ctx context.Context, end *outcome) bool {
	if end.failure == nil || end.reply == nil {
		return false
	}
	staleHeaders := end.reply.HeaderMismatch() && c.sentStaleHeaders(ctx)
	if c.config.Retry == RetryOff || c.asked.Load() {
		return false
	}
	r := &c.retries
	unsent := end.failure.Execution == classify.NotStarted
	switch {
	case end.recovery == classify.RefreshCredentials:
		r.refreshed = true
		return true
	case staleHeaders:
		return true
	case end.session.Private:
		return false
	case unsent && r.sent > 1 && end.session.Generation <= r.newestAtFirst && end.recovery != classify.NoRecovery:
		// The pool's other sessions from before a restart are just as stale.
		return true
	case unsent && end.recovery == classify.RenewSession:
		again := !r.renewed
		r.renewed = true
		return again
	case unsent && end.recovery == classify.Reconnect, c.mayRepeat(end.failure.Reason):
		r.counted++
		return r.counted < c.config.MaxAttempts && (c.inherited == nil || c.owner.record.read().Attempts < c.config.MaxAttempts)
	default:
		return false
	}
}

// sentStaleHeaders lists the tools again after a header mismatch. A handler can
// raise that error too, so only a schema that calls for other headers shows that
// the request was turned away.
func (c *call) sentStaleHeaders(ctx context.Context) bool {
	if c.retries.relisted || c.request.Method != methodCallTool {
		return false
	}
	c.retries.relisted = true
	list := c.server.catalog.since(ctx, c.retries.lastEnded, c.config.ReadyWait)
	return list != nil && list.Tools[c.Tool] != nil && !c.request.SameHeaders(list.Tools[c.Tool])
}

// stillMayRepeat is mayRepeat at the moment of sending, when only a current list
// can vouch for the tool.
func (c *call) stillMayRepeat(ctx context.Context, reason classify.Reason) bool {
	byList := c.request.Method == methodCallTool && c.config.Tools.Overrides[c.Tool].Idempotent == nil
	if byList && !c.server.catalog.isCurrent() && c.server.catalog.since(ctx, c.retries.lastEnded, c.config.ReadyWait) == nil {
		return false
	}
	return c.findTool(ctx) == nil && c.mayRepeat(reason)
}

// mayRepeat reports whether a request that may have run can be sent again.
func (c *call) mayRepeat(reason classify.Reason) bool {
	if reason != classify.ConnectionLost && reason != classify.BadResponse {
		return false
	}
	if c.request.Method != methodCallTool {
		return true
	}
	// A reload may have revoked what held when the call began.
	return c.safeUnder(c.config) && c.safeUnder(c.server.config.Load())
}

func (c *call) safeUnder(config *settings) bool {
	if setting := config.Tools.Overrides[c.Tool].Idempotent; setting != nil {
		return *setting
	}
	return c.request.Tool != nil && c.request.Tool.Repeatable
}
