package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	"github.com/toolpool/toolpool/pool"
)

// follow logs the pool's events, and wakes the watchers of health, until the pool has stopped.
func (s *Server) follow(watcher *pool.Watcher) {
	defer close(s.followed)
	for {
		update, err := watcher.Next(context.Background())
		if err != nil {
			return
		}
		s.health.notify()
		if update.Snapshot != nil {
			s.logSnapshot(update.Snapshot)
		} else {
			s.logEvent(update.Event)
		}
	}
}

// logSnapshot stands in for the events from before the server was made, or that it missed.
func (s *Server) logSnapshot(snapshot *pool.Snapshot) {
	if snapshot.HistoryLost {
		s.log.Warn("the log fell behind and missed events")
	}
	for i := range snapshot.Servers {
		server := &snapshot.Servers[i]
		s.logEvent(&pool.Event{Server: server.Name, Cause: server.LastError, State: &pool.StateChange{Current: server.State}})
	}
}

func (s *Server) logEvent(event *pool.Event) {
	level := slog.LevelInfo
	var message string
	var change []any
	switch {
	case event.State != nil:
		message, change = "server state", []any{"state", string(event.State.Current), "previous", string(event.State.Previous)}
		if isTrouble[event.State.Current] {
			level = slog.LevelWarn
		}
	case event.Breaker != nil:
		message, change = "breaker state", []any{"state", string(event.Breaker.Current), "previous", string(event.Breaker.Previous)}
		if event.Breaker.Current == pool.BreakerOpen {
			level = slog.LevelWarn
		}
	case event.Session != nil:
		message, change = "session state", []any{"state", string(event.Session.State), "generation", event.Session.Generation}
	case event.Catalog != nil:
		tools := event.Catalog
		message, change = "tools changed", []any{"added", len(tools.Added), "removed", len(tools.Removed), "changed", len(tools.Changed)}
	}
	s.log.With("server", event.Server).Log(context.Background(), level, message, append(change, "cause", event.Cause)...)
}

var isTrouble = map[pool.ServerState]bool{
	pool.ServerReconnecting:  true,
	pool.ServerParked:        true,
	pool.ServerNeedsAuth:     true,
	pool.ServerMisconfigured: true,
}

func (s *Server) logsRPCs(ctx context.Context, _ interceptors.CallMeta) bool {
	return s.log.Enabled(ctx, slog.LevelDebug)
}

func (s *Server) logLayer() layer {
	logger := logging.LoggerFunc(s.logRPC)
	options := []logging.Option{
		logging.WithLogOnEvents(logging.FinishCall),
		logging.WithDurationField(func(d time.Duration) logging.Fields { return logging.Fields{"duration", d} }),
		logging.WithErrorFields(failureFields),
	}
	return layer{logging.UnaryServerInterceptor(logger, options...), logging.StreamServerInterceptor(logger, options...)}
}

// rpcLogFields renames the fields that are logged. The text of an error is not
// among them, because servers quote arguments in theirs.
var rpcLogFields = []struct{ from, to string }{
	{logging.MethodFieldKey, "method"},
	{"caller", "caller"},
	{"server", "server"},
	{"tool", "tool"},
	{"grpc.code", "code"},
	{"reason", "reason"},
	{"execution", "execution"},
	{"duration", "duration"},
	{"peer.address", "peer"},
}

func (s *Server) logRPC(ctx context.Context, _ logging.Level, _ string, fields ...any) {
	var attrs []slog.Attr
	for _, wanted := range rpcLogFields {
		for i := logging.Fields(fields).Iterator(); i.Next(); {
			if key, value := i.At(); key == wanted.from {
				attrs = append(attrs, slog.Any(wanted.to, value))
			}
		}
	}
	s.log.LogAttrs(ctx, slog.LevelDebug, "rpc", attrs...)
}

// logTarget adds what is being called to the RPC's log line.
func (s *Server) logTarget(ctx context.Context, key, name string) {
	if s.log.Enabled(ctx, slog.LevelDebug) {
		logging.AddFields(ctx, logging.Fields{key, shorten(name, maxNameBytes)})
	}
}

func failureFields(err error) logging.Fields {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return logging.Fields{"reason", info.GetReason(), "execution", info.GetMetadata()["execution"]}
		}
	}
	return nil
}
