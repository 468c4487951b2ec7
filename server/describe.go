package server

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

func (s toolService) ListServers(ctx context.Context, _ *pb.ListServersRequest) (*pb.ListServersResponse, error) {
	return &pb.ListServersResponse{Servers: describeServers(s.pool.Servers(), callerOf(ctx))}, nil
}

func (s toolService) GetServer(ctx context.Context, req *pb.GetServerRequest) (*pb.GetServerResponse, error) {
	who := callerOf(ctx)
	if err := who.checkSees(req.GetName()); err != nil {
		return nil, err
	}
	detail, err := s.pool.Server(req.GetName())
	if err != nil {
		return nil, err
	}
	resp := &pb.GetServerResponse{Server: describeServer(&detail.Status, who)}
	if who.Admin {
		resp.StderrTail = validUTF8(detail.StderrTail)
	}
	resp.RecentEvents = latestEvents(detail.RecentEvents, who, maxResponseBytes-proto.Size(resp))
	return resp, nil
}

// latestEvents leaves out the oldest, if not all fit in room.
func latestEvents(events []pool.Event, who *caller, room int) (latest []*pb.ServerEvent) {
	for _, e := range slices.Backward(events) {
		if event := describeEvent(&e, who); event != nil {
			if room -= fieldSize(event); room < 0 {
				break
			}
			latest = append(latest, event)
		}
	}
	slices.Reverse(latest)
	return latest
}

func describeServers(statuses []pool.Status, who *caller) (servers []*pb.Server) {
	for i := range statuses {
		if who.sees(statuses[i].Name) {
			servers = append(servers, describeServer(&statuses[i], who))
		}
	}
	fitInstructions(servers)
	return servers
}

// fitInstructions keeps wordy servers from making a list too large to receive.
func fitInstructions(servers []*pb.Server) {
	const envelope = 1 << 10 // The rest of a snapshot.
	room, instructions := maxResponseBytes-envelope, 0
	for _, server := range servers {
		server.Warning = fitWarning(server.GetWarning(), listWarningBytes/len(servers))
		room -= fieldSize(server)
		instructions += len(server.GetInstructions())
	}
	if room < 0 {
		for _, server := range servers {
			server.Instructions = prefix(server.GetInstructions(), (room+instructions)/len(servers))
		}
	}
}

func describeServer(status *pool.Status, who *caller) *pb.Server {
	server := &pb.Server{
		Name:      validUTF8(status.Name),
		Transport: validUTF8(status.Transport),
		State:     serverState(status.State),
		Breaker: &pb.Breaker{
			State:               breakerState(status.Breaker.State),
			ConsecutiveFailures: count(status.Breaker.ConsecutiveFailures),
			Threshold:           count(status.Breaker.Threshold),
			RetryTime:           optionalTime(status.Breaker.RetryTime),
		},
		ToolCount:       count(toolCount(status, who)),
		LastError:       validUTF8(status.LastError),
		NextAttemptTime: optionalTime(status.NextAttempt),
		ServerName:      validUTF8(status.ServerName),
		ServerVersion:   validUTF8(status.ServerVersion),
		Instructions:    validUTF8(status.Instructions),
		Queued:          count(status.Queued),
		SkippedLines:    status.SkippedLines,
		Warning:         fitWarning(status.Warning, maxWarningBytes),
	}
	for _, session := range status.Sessions {
		server.Sessions = append(server.Sessions, &pb.Session{
			Generation:      session.Generation,
			State:           sessionState(session.State),
			InFlight:        count(session.InFlight),
			ProtocolVersion: validUTF8(session.ProtocolVersion),
		})
	}
	return server
}

func toolCount(status *pool.Status, who *caller) (n int) {
	if who.hasAllOf(status.Name) {
		return len(status.Tools)
	}
	for _, tool := range status.Tools {
		if who.mayCall(status.Name, tool.Name) {
			n++
		}
	}
	return n
}

// describeEvent returns nil for an event that concerns only tools that are hidden from the caller.
func describeEvent(e *pool.Event, who *caller) *pb.ServerEvent {
	event := &pb.ServerEvent{Sequence: e.Sequence, Time: timestamppb.New(e.Time), Server: validUTF8(e.Server), Cause: validUTF8(e.Cause)}
	switch {
	case e.Session != nil:
		change := &pb.SessionChange{Generation: e.Session.Generation, State: sessionState(e.Session.State)}
		event.Kind = &pb.ServerEvent_Session{Session: change}
	case e.State != nil:
		change := &pb.ServerStateChange{Previous: serverState(e.State.Previous), Current: serverState(e.State.Current)}
		event.Kind = &pb.ServerEvent_ServerState{ServerState: change}
	case e.Breaker != nil:
		change := &pb.BreakerChange{Previous: breakerState(e.Breaker.Previous), Current: breakerState(e.Breaker.Current)}
		event.Kind = &pb.ServerEvent_Breaker{Breaker: change}
	case e.Catalog != nil:
		change := describeCatalogChange(e, who)
		if !who.hasAllOf(e.Server) {
			if proto.Size(change) == 0 {
				return nil
			}
			event.Cause = "The server's tools changed." // The pool's sentence is about all of them.
		}
		event.Kind = &pb.ServerEvent_Catalog{Catalog: change}
	}
	return event
}

func describeCatalogChange(e *pool.Event, who *caller) *pb.CatalogChange {
	// An event too large to receive would stop a watch each time that it resumed.
	const maxToolName = 1 << 10
	change := &pb.CatalogChange{Incomplete: e.Catalog.Incomplete}
	visible := func(tools []string) []string {
		callable := allValidUTF8(who.callable(e.Server, tools))
		short := slices.DeleteFunc(callable, func(name string) bool { return len(name) > maxToolName })
		change.Incomplete = change.Incomplete || len(short) < len(callable)
		return short
	}
	change.Added, change.Removed, change.Changed = visible(e.Catalog.Added), visible(e.Catalog.Removed), visible(e.Catalog.Changed)
	return change
}

func serverState(state pool.ServerState) pb.ServerState {
	return pb.ServerState(pb.ServerState_value["SERVER_STATE_"+string(state)])
}

func sessionState(state pool.SessionState) pb.SessionState {
	return pb.SessionState(pb.SessionState_value["SESSION_STATE_"+string(state)])
}

func breakerState(state pool.BreakerState) pb.BreakerState {
	return pb.BreakerState(pb.BreakerState_value["BREAKER_STATE_"+string(state)])
}

func optionalTime(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
