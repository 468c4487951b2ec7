package backend

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/toolpool/toolpool/internal/redact"
	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/breaker"
)

// MaxQuote bounds a server's own words in a message.
const MaxQuote = 2 << 10

// Env is what the backends of one server share.
type Env struct {
	Name string
	// Mu is the server's lock. A change and its event happen under it together.
	Mu       *sync.Mutex
	Owner    Owner
	Logger   *slog.Logger
	Redactor redact.Redactor
	// Life ends every session, and Workers waits for their goroutines.
	Life    context.Context
	Workers *sync.WaitGroup

	// The rest is guarded by Mu. Connects counts attempts to open a session by
	// their outcome, and SessionsLost counts failed sessions by their cause.
	Connects, SessionsLost map[string]uint64
	// generation numbers the server's latest session.
	generation uint64
}

// Owner is the server that a backend belongs to.
type Owner interface {
	// Connected runs between a session's handshake and its first call. What it
	// returns is called under the lock, just before the session turns ready.
	Connected(ctx context.Context, session *Session, conn *upstream.Session) (installLocked func())
	// ConnectFailedLocked is called before that session is closed.
	ConnectFailedLocked(*Session, *ConnectFailure)
	SessionChangedLocked(session *Session, cause string)
	BreakerChangedLocked(previous, current breaker.State, cause string)
	// ChangedLocked is called whenever the backend's state, or what it has to do
	// next, may have changed.
	ChangedLocked(cause string)
	// ToolsChangedLocked reports that the server may have other tools, and
	// StoppedLocked that it was stopped for being idle.
	ToolsChangedLocked()
	StoppedLocked()
	// WaitingLocked reports whether calls are waiting for a shared session.
	WaitingLocked() bool
}

func (e *Env) withLock(do func()) {
	e.Mu.Lock()
	defer e.Mu.Unlock()
	do()
}

// Sentence completes "Server NAME …", and is safe to show.
func (e *Env) Sentence(detail string) string {
	return fmt.Sprintf("Server %q %s.", e.Name, strings.TrimRight(e.Quote(detail, MaxQuote), ". \n"))
}

// Quote masks the secrets in text that may come from the server, and then cuts it.
func (e *Env) Quote(text string, limit int) string {
	if len(text) > 32*limit {
		text = text[:32*limit]
	}
	if text = e.Redactor.Text(text); len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
