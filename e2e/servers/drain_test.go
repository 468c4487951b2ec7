package servers_test

import (
	"fmt"
	"sync"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

func TestDrainFinishesRunningCallsAndStartsNoOthers(t *testing.T) {
	t.Parallel()
	server := newTill()
	server.hold = make(chan struct{})
	release := sync.OnceFunc(func() { close(server.hold) })
	defer release()
	c := serve(t, at("http://"+listen(t, server.handler(false))), map[string]any{"max_in_flight": 4, "max_sessions": 1})
	await := c.watch()

	outcomes := make(chan error, 20)
	for i := range cap(outcomes) {
		go func() {
			_, err := c.Tools.CallTool(c.ctx, request("charge", fmt.Sprintf(`{"order":%d}`, i)))
			outcomes <- err
		}()
	}
	wait.Until(t, "4 running and 16 queued calls", func() bool { return len(server.charged()) == 4 && c.server().Queued == 16 })
	must(t, c.Signal(syscall.SIGTERM))
	await("the drain", func(event *pb.ServerEvent) bool {
		return event.GetServerState().GetCurrent() == pb.ServerState_SERVER_STATE_DRAINING
	})
	release()

	results := 0
	for range cap(outcomes) {
		if err := <-outcomes; err == nil {
			results++
		} else {
			wantFailure(t, err, codes.Unavailable, pb.FailureReason_FAILURE_REASON_SHUTTING_DOWN, pb.Execution_EXECUTION_NOT_STARTED)
		}
	}
	equal(t, "results", results, 4)
	equal(t, "runs", len(server.charged()), 4)
	must(t, c.Wait(c.ctx))
}
