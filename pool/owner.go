package pool

import (
	"context"

	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/pool/internal/backend"
	"github.com/toolpool/toolpool/pool/internal/breaker"
)

// owner is a server as its backend sees it. See [backend.Owner].
type owner struct{ s *server }

func (o owner) Connected(ctx context.Context, session *backend.Session, conn *upstream.Session) func() {
	return o.s.catalog.connected(ctx, session, conn)
}

func (o owner) ConnectFailedLocked(session *backend.Session, failed *backend.ConnectFailure) {
	if session.Private {
		o.s.private.connectFailedLocked(session, failed)
	} else if failed.Lasting {
		o.s.queue.failLocked(nil, func() outcome { return unavailableLocked(session.Backend) })
	}
}

func (o owner) SessionChangedLocked(session *backend.Session, cause string) {
	s := o.s
	if !session.Private {
		s.publishLocked(Event{Cause: cause, Session: &SessionChange{Generation: session.Generation, State: SessionState(session.State)}})
	} else if session.EndCause != "" {
		s.queue.failLocked(session, func() outcome { return outcome{failure: s.private.lostLocked(session)} })
	}
	o.ChangedLocked(cause)
	if session.State == backend.SessionReady {
		s.queue.dispatchLocked(session)
	}
}

func (o owner) BreakerChangedLocked(previous, current breaker.State, cause string) {
	if o.s.goneLocked() {
		return // The last call of a removed server is counted after its last event.
	}
	o.s.publishLocked(Event{Cause: cause, Breaker: &BreakerChange{BreakerState(previous), BreakerState(current)}})
	o.s.wakeSupervisor()
}

func (o owner) ChangedLocked(cause string) {
	o.s.updateStateLocked(cause)
	o.s.wakeSupervisor()
}

func (o owner) ToolsChangedLocked() { o.s.catalog.wantRefreshLocked() }

func (o owner) StoppedLocked() { o.s.catalog.setLocked(nil) }

func (o owner) WaitingLocked() bool { return o.s.queue.turns.Len() > 0 }
