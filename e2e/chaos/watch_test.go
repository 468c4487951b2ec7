//go:build linux

package chaos_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/chaostest"
)

// watching holds the watchers.
type watching struct {
	running sync.WaitGroup
	records []*chaostest.Watch
	// staying keeps watchers from leaving once the load is over, since they could
	// not come back during the shutdown.
	staying atomic.Bool
}

// watch follows one server or all, up to the end of toolpool. If leaveAfter is
// set, it hangs up after so many updates and resumes by its token.
func (r *rig) watch(only string, leaveAfter int) {
	record := &chaostest.Watch{Only: only}
	r.records = append(r.records, record)
	request := &pb.WatchSessionsRequest{Servers: strings.Fields(only)}
	opened := make(chan struct{})
	open := sync.OnceFunc(func() { close(opened) })
	r.running.Go(func() {
		defer open()
		for r.follow(request, record, leaveAfter, open) {
		}
	})
	<-opened
}

// follow reads one stream, and reports whether it left before the end.
func (r *rig) follow(request *pb.WatchSessionsRequest, record *chaostest.Watch, leaveAfter int, received func()) bool {
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	stream, err := r.Tools.WatchSessions(ctx, request)
	for count := 1; err == nil; count++ {
		var message *pb.WatchSessionsResponse
		if message, err = stream.Recv(); err != nil {
			break
		}
		received()
		request.ResumeToken = message.ResumeToken
		if message.GetHeartbeat() == nil {
			record.Updates = append(record.Updates, recordOf(message))
		}
		if count == leaveAfter && !r.staying.Load() {
			return true
		}
	}
	return false // The validator finds a watch that ended early.
}

// watches waits for the watchers, which end with toolpool.
func (w *watching) watches() (watches []chaostest.Watch) {
	w.running.Wait()
	for _, record := range w.records {
		watches = append(watches, *record)
	}
	return watches
}

func recordOf(message *pb.WatchSessionsResponse) chaostest.Update {
	short := func(value interface{ String() string }) string {
		_, name, _ := strings.Cut(value.String(), "_STATE_")
		return name
	}
	if snapshot := message.GetSnapshot(); snapshot != nil {
		state := chaostest.State{}
		for _, s := range snapshot.Servers {
			for _, session := range s.Sessions {
				state.Set(chaostest.Subject{Server: s.Name, Part: strconv.FormatUint(session.Generation, 10)}, short(session.State))
			}
			state.Set(chaostest.Subject{Server: s.Name, Part: "breaker"}, short(s.Breaker.State))
			state.Set(chaostest.Subject{Server: s.Name, Part: "server"}, short(s.State))
		}
		return chaostest.Update{Snapshot: state, HistoryLost: snapshot.HistoryLost}
	}
	e := message.GetEvent()
	event := chaostest.Event{Sequence: e.Sequence, Subject: chaostest.Subject{Server: e.Server, Part: "catalog"}}
	switch kind := e.Kind.(type) {
	case *pb.ServerEvent_Session:
		event.Part, event.State = strconv.FormatUint(kind.Session.Generation, 10), short(kind.Session.State)
	case *pb.ServerEvent_ServerState:
		event.Part, event.State = "server", short(kind.ServerState.Current)
	case *pb.ServerEvent_Breaker:
		event.Part, event.State = "breaker", short(kind.Breaker.Current)
	}
	return chaostest.Update{Event: event}
}
