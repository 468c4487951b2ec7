package pool

import "github.com/toolpool/toolpool/classify"

// retries is what a call has used up.
type retries struct {
	// counted is the number of retries within max_attempts.
	counted int
	// A rejected session and a refresh of credentials each allow one more.
	renewed, refreshed bool
	// newestAtFirst is the server's latest generation at the first attempt.
	newestAtFirst uint64
}

// shouldRetry is the whole retry rule.
func (c *call) shouldRetry(end *outcome) bool {
	if end.failure == nil || end.session == nil || c.config.Retry == RetryOff || c.asked.Load() {
		return false
	}
	r := &c.retries
	unsent := end.failure.Execution == classify.NotStarted
	switch {
	case end.recovery == classify.RefreshCredentials:
		r.refreshed = true
		return true
	case end.session.private:
		return false
	case unsent && c.info.Attempts > 1 && end.session.generation <= r.newestAtFirst && end.recovery != classify.NoRecovery:
		// The pool's other sessions from before a restart are just as stale.
		return true
	case unsent && end.recovery == classify.RenewSession:
		again := !r.renewed
		r.renewed = true
		return again
	case unsent && end.recovery == classify.Reconnect, c.mayRepeat(end.failure.Reason):
		r.counted++
		return r.counted < c.config.MaxAttempts
	default:
		return false
	}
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

func (c *call) safeUnder(config *ServerConfig) bool {
	if setting := config.Tools.Overrides[c.Tool].Idempotent; setting != nil {
		return *setting
	}
	return c.request.Tool != nil && c.request.Tool.Repeatable
}
