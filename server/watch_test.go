package server

import (
	"context"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/long"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/internal/testing/wait"
	"github.com/toolpool/toolpool/pool"
)

type watchStream = grpc.ServerStreamingClient[pb.WatchSessionsResponse]

// watch returns a new watch and its first message.
func (f *fixture) watch(ctx context.Context, servers ...string) (watchStream, *pb.WatchSessionsResponse) {
	f.t.Helper()
	stream := must(f.WatchSessions(ctx, &pb.WatchSessionsRequest{Servers: servers}))(f.t)
	return stream, must(stream.Recv())(f.t)
}

// readUntil returns the messages up to and with the first that matches.
func readUntil(t *testing.T, stream watchStream, matches func(*pb.WatchSessionsResponse) bool) (read []*pb.WatchSessionsResponse) {
	t.Helper()
	for {
		read = append(read, must(stream.Recv())(t))
		if matches(read[len(read)-1]) {
			return read
		}
	}
}

func isStopped(m *pb.WatchSessionsResponse) bool {
	return m.GetEvent().GetServerState().GetCurrent() == pb.ServerState_SERVER_STATE_STOPPED
}

func serverNames(servers []*pb.Server) (names []string) {
	for _, server := range servers {
		names = append(names, server.GetName())
	}
	return names
}

func TestWatchResumesWhereItLeftOff(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	f.awaitReady()
	stream, opening := f.watch(f.ctx, "a")
	if snapshot := opening.GetSnapshot(); !slices.Equal(serverNames(snapshot.GetServers()), []string{"a"}) || snapshot.GetHistoryLost() || snapshot.GetInstance() == "" {
		t.Fatalf("the watch opened with %v", opening)
	}
	f.pool.Configure(pool.Config{})
	live := readUntil(t, stream, isStopped)

	resumed := must(f.WatchSessions(f.ctx, &pb.WatchSessionsRequest{Servers: []string{"a"}, ResumeToken: live[0].GetResumeToken()}))(t)
	for _, want := range live[1:] {
		got := must(resumed.Recv())(t).GetEvent()
		wantProto(t, got, want.GetEvent().String())
		if got.GetServer() != "a" || got.GetCause() == "" || got.GetTime() == nil || got.GetKind() == nil {
			t.Errorf("event is %v", got)
		}
	}

	other := start(t, Options{})
	moved := must(other.WatchSessions(f.ctx, &pb.WatchSessionsRequest{ResumeToken: opening.GetResumeToken()}))(t)
	if first := must(moved.Recv())(t); !first.GetSnapshot().GetHistoryLost() {
		t.Errorf("another process answered a token with %v", first)
	}
	wantFailure(t, streamError(f.WatchSessions(f.ctx, &pb.WatchSessionsRequest{ResumeToken: "!"})), codes.InvalidArgument, "INVALID_REQUEST")
}

func TestHeartbeatsKeepTheTokenFresh(t *testing.T) {
	t.Parallel()
	f := start(t, Options{}, func(f *fixture) { f.server.heartbeat = 5 * time.Millisecond })
	f.awaitReady()
	stream, opening := f.watch(f.ctx, "a")
	delete(f.config.Servers, "b")
	f.pool.Configure(f.config)
	readUntil(t, stream, func(m *pb.WatchSessionsResponse) bool {
		return m.GetHeartbeat().GetTime() != nil && m.GetResumeToken() != opening.GetResumeToken()
	})
}

func TestIdleWatchSurvivesKeepalivePings(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := must(New(must(pool.New(pool.Options{}))(t), Options{Insecure: true}))(t)
		s.heartbeat = time.Hour // Whatever the server sends forgives the pings before it.
		defer s.Shutdown(t.Context())
		listener := bufconn.Listen(1 << 16)
		go func() { _ = s.Serve(listener) }() // A refusal fails the watch.
		conn := must(grpc.NewClient("passthrough:///memory",
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second})))(t)
		defer conn.Close()

		stream := must(pb.NewToolServiceClient(conn).WatchSessions(t.Context(), &pb.WatchSessionsRequest{}))(t)
		readUntil(t, stream, func(m *pb.WatchSessionsResponse) bool { return m.GetHeartbeat() != nil })
	})
}

func TestAThousandWatchersShareAConnectionWithCalls(t *testing.T) {
	long.Test(t)
	t.Parallel()
	f := start(t, Options{})
	for range 1000 {
		f.watch(f.ctx, "b")
	}
	must(f.CallTool(f.ctx, callOf("echo")))(t)
}

func TestWatchFollowsChangesToItsCaller(t *testing.T) {
	t.Parallel()
	f := start(t, Options{Callers: []Caller{
		tokenCaller("removed"), tokenCaller("rekeyed"), tokenCaller("narrowed", "a/*", "b/*"), tokenCaller("widened", "a/*"), tokenCaller("same", "a/*"),
	}})
	streams := map[string]watchStream{}
	for _, name := range []string{"removed", "rekeyed", "narrowed", "widened", "same"} {
		streams[name], _ = f.watch(f.as(name))
	}
	err := f.server.SetCallers([]Caller{
		{Name: "rekeyed", Token: "new"}, tokenCaller("narrowed", "a/*"), tokenCaller("widened", "a/*", "b/*"), tokenCaller("same", "a/*"),
	})
	if err != nil {
		t.Fatal(err)
	}
	wantFailure(t, streamError(streams["removed"], nil), codes.Unauthenticated, "UNAUTHENTICATED")
	wantFailure(t, streamError(streams["rekeyed"], nil), codes.Unauthenticated, "UNAUTHENTICATED")
	wantFailure(t, streamError(streams["narrowed"], nil), codes.PermissionDenied, "PERMISSION_DENIED")
	readUntil(t, streams["widened"], func(m *pb.WatchSessionsResponse) bool {
		return len(m.GetSnapshot().GetServers()) == 2 && m.GetSnapshot().GetHistoryLost()
	})
	f.pool.Configure(pool.Config{})
	for _, message := range readUntil(t, streams["same"], isStopped) {
		if message.GetSnapshot() != nil {
			t.Errorf("an unchanged caller got %v", message)
		}
	}
}

func TestFirstCallersEndAnonymousWatches(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	stream, _ := f.watch(f.ctx)
	if err := f.server.SetCallers([]Caller{tokenCaller("first")}); err != nil {
		t.Fatal(err)
	}
	wantFailure(t, streamError(stream, nil), codes.Unauthenticated, "UNAUTHENTICATED")
}

func TestEventsHideWhatTheCallerMayNotUse(t *testing.T) {
	t.Parallel()
	f := start(t, Options{Callers: []Caller{tokenCaller("reader", "a/read*")}})
	f.awaitReady()
	ctx := f.as("reader")
	stream, opening := f.watch(ctx)
	if servers := opening.GetSnapshot().GetServers(); len(servers) != 1 || servers[0].GetToolCount() != 1 {
		t.Errorf("the snapshot is %v", opening)
	}
	for i, added := range [][]string{{"secret1"}, {"secret2", "read_more"}} {
		for _, name := range added {
			withTool(name, mcptest.Echo)(f)
		}
		for _, server := range []string{"b", "a"} {
			if err := f.pool.Reconnect(server); err != nil {
				t.Fatal(err)
			}
		}
		wait.Until(t, "the tools are listed", func() bool { return len(must(f.pool.Server("a"))(t).Tools) == 3+2*i })
	}

	read := readUntil(t, stream, func(m *pb.WatchSessionsResponse) bool { return m.GetEvent().GetCatalog() != nil })
	wantProto(t, read[len(read)-1].GetEvent().GetCatalog(), `added:'read_more'`)
	for _, message := range read {
		if event := message.GetEvent(); event != nil && event.GetServer() != "a" {
			t.Errorf("got %v", event)
		}
	}
	wantNone(t, must(f.GetServer(ctx, &pb.GetServerRequest{Name: "a"}))(t).String(), "secret", "echo")
}
