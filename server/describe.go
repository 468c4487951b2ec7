package server

import (
	"context"
	"time"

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
	fitInstructions([]*pb.Server{resp.GetServer()}, maxResponseBytes/2)
	for i := range detail.RecentEvents {
		if event := describeEvent(&detail.RecentEvents[i], who); event != nil {
			resp.RecentEvents = append(resp.RecentEvents, event)
		}
	}
	if who.Admin {
		resp.StderrTail = validUTF8(detail.StderrTail)
	}
	return resp, nil
}

func describeServers(statuses []pool.Status, who *caller) (servers []*pb.Server) {
	for i := range statuses {
		if who.sees(statuses[i].Name) {
			servers = append(servers, describeServer(&statuses[i], who))
		}
	}
	const envelope = 1 << 10 // The rest of a snapshot.
	fitInstructions(servers, maxResponseBytes-envelope)
	return servers
}

// fitInstructions keeps wordy servers from making a list too large to receive.
func fitInstructions(servers []*pb.Server, room int) {
	instructions := 0
	for _, server := range servers {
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
		ServerName:      shorten(validUTF8(status.ServerName), maxNameBytes),
		ServerVersion:   shorten(validUTF8(status.ServerVersion), maxNameBytes),
		Instructions:    validUTF8(status.Instructions),
		Queued:          count(status.Queued),
		SkippedLines:    status.SkippedLines,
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
		visible := func(tools []string) []string { return allValidUTF8(who.callable(e.Server, tools)) }
		added, removed, changed := visible(e.Catalog.Added), visible(e.Catalog.Removed), visible(e.Catalog.Changed)
		if !who.hasAllOf(e.Server) {
			if len(added)+len(removed)+len(changed) == 0 && !e.Catalog.Incomplete {
				return nil
			}
			event.Cause = "The server's tools changed." // The pool's sentence is about all of them.
		}
		change := &pb.CatalogChange{Added: added, Removed: removed, Changed: changed, Incomplete: e.Catalog.Incomplete}
		event.Kind = &pb.ServerEvent_Catalog{Catalog: change}
	}
	return event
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
