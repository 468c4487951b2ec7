package server

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/toolpool/toolpool/classify"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

// watch is one WatchSessions stream. It outlives reloads, so it checks its caller
// again after each.
type watch struct {
	server  *Server
	stream  grpc.ServerStreamingServer[pb.WatchSessionsResponse]
	wanted  map[string]bool // empty for all servers
	watcher *pool.Watcher

	who     *caller
	checked *directory // the one that who was found in
	// restarted is set once the caller was granted more, and the watch began anew.
	restarted bool
}

func (s toolService) WatchSessions(req *pb.WatchSessionsRequest, stream grpc.ServerStreamingServer[pb.WatchSessionsResponse]) error {
	w := &watch{server: s.Server, stream: stream, wanted: map[string]bool{}, who: callerOf(stream.Context())}
	known := s.pool.ServerNames()
	for _, server := range req.GetServers() {
		if err := w.who.checkSees(server); err != nil {
			return err
		}
		if !hasName(known, server) && req.GetResumeToken() == "" {
			return refusal(classify.ServerNotFound, "No server is named %s.", quote(server))
		}
		w.wanted[server] = true
	}
	err := w.open(req.GetResumeToken())
	for err == nil {
		err = w.runUntilHeartbeat(stream.Context())
	}
	return err
}

func (w *watch) open(token string) (err error) {
	who := w.who
	w.watcher, err = w.server.pool.Watch(token, func(server string) bool {
		return (len(w.wanted) == 0 || w.wanted[server]) && who.sees(server)
	})
	return err
}

// checkCaller ends the watch of a caller that was removed or narrowed. One that
// was granted more starts over with a snapshot.
func (w *watch) checkCaller(ctx context.Context) error {
	callers := w.server.callers.Load()
	if callers == w.checked {
		return nil
	}
	now, err := callers.identify(ctx)
	if err != nil {
		return err
	}
	before := w.who
	w.who, w.checked = now, callers
	if !now.covers(before) {
		return refusal(classify.PermissionDenied, "The tools of caller %s were narrowed. A new watch shows what is left.", quote(now.Name))
	}
	if !before.covers(now) {
		w.restarted = true
		return w.open("")
	}
	return nil
}

// runUntilHeartbeat also returns, with no error, when the callers are replaced.
func (w *watch) runUntilHeartbeat(ctx context.Context) error {
	if err := w.checkCaller(ctx); err != nil {
		return err
	}
	period, cancel := context.WithTimeout(ctx, w.server.heartbeat)
	defer cancel()
	defer context.AfterFunc(w.checked.current, cancel)()

	for {
		watcher := w.watcher
		update, err := watcher.Next(period)
		switch {
		case ctx.Err() != nil:
			return status.FromContextError(ctx.Err()).Err()
		case errors.Is(err, context.DeadlineExceeded):
			heartbeat := &pb.Heartbeat{Time: timestamppb.Now()}
			return w.send(&pb.WatchSessionsResponse{Kind: &pb.WatchSessionsResponse_Heartbeat{Heartbeat: heartbeat}})
		case errors.Is(err, context.Canceled):
			return nil
		case err != nil:
			return err
		}
		// An event can overtake the news of a reload.
		if err := w.checkCaller(ctx); err != nil || w.watcher != watcher {
			return err
		}
		if err := w.sendUpdate(update); err != nil {
			return err
		}
	}
}

func (w *watch) sendUpdate(update pool.Update) error {
	if snapshot := update.Snapshot; snapshot != nil {
		return w.send(&pb.WatchSessionsResponse{Kind: &pb.WatchSessionsResponse_Snapshot{Snapshot: &pb.Snapshot{
			Servers:     describeServers(snapshot.Servers, w.who),
			HistoryLost: snapshot.HistoryLost || w.restarted,
			Instance:    snapshot.Instance,
		}}})
	}
	if event := describeEvent(update.Event, w.who); event != nil {
		return w.send(&pb.WatchSessionsResponse{Kind: &pb.WatchSessionsResponse_Event{Event: event}})
	}
	return nil
}

func (w *watch) send(message *pb.WatchSessionsResponse) error {
	message.ResumeToken = w.watcher.Token()
	return w.stream.Send(message)
}
