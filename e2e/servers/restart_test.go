package servers_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// longTool reports progress, and its annotations say that it is safe to repeat.
const longTool = "trigger-long-running-operation"

func TestKilledWhileIdle(t *testing.T) {
	everything.each(t, func(t *testing.T, transport string, server upstream) {
		c := serve(t, server, nil)
		before := c.call("echo", `{"message":"before"}`).Info.SessionGeneration
		await := c.watch()

		server.crash()
		if transport == "http" {
			// With no pipe or stream that has to stay open, it takes a call to find out.
			equal(t, "text", text(c.call("echo", `{"message":"first"}`)), "Echo: first")
		}
		await("a new session", readyAfter(before))
		result := c.call("echo", `{"message":"after"}`)
		equal(t, "text", text(result), "Echo: after")
		equal(t, "attempts", result.Info.Attempts, 1)
		equal(t, "on a later session", result.Info.SessionGeneration > before, true)
	})
}

func TestKilledDuringCallThatIsSafeToRepeat(t *testing.T) {
	everything.each(t, func(t *testing.T, _ string, server upstream) {
		c := serve(t, server, nil)
		result, err := crashDuring(t, c, server, `{"duration":5,"steps":50}`)
		must(t, err)
		contains(t, text(result), "completed")
		equal(t, "sent again", result.Info.Attempts > 1, true)
		equal(t, "strikes", c.server().Breaker.ConsecutiveFailures, 0)
	})
}

func TestKilledDuringCallThatMustNotRunTwice(t *testing.T) {
	everything.each(t, func(t *testing.T, _ string, server upstream) {
		overrides := map[string]any{longTool: map[string]any{"idempotent": false}}
		c := serve(t, server, map[string]any{"tools": map[string]any{"overrides": overrides}})
		_, err := crashDuring(t, c, server, `{"duration":60,"steps":600}`)
		wantFailure(t, err, codes.Aborted, pb.FailureReason_FAILURE_REASON_CONNECTION_LOST, pb.Execution_EXECUTION_MAY_HAVE_RUN)
	})
}

// crashDuring kills the server once longTool is running, and returns how that
// call ended. It checks that the next call works and that a watch saw why.
func crashDuring(t *testing.T, c *client, server upstream, arguments string) (*pb.CallToolResponse, error) {
	before := c.call("echo", `{"message":"before"}`).Info.SessionGeneration
	await := c.watch()
	stream := c.stream(longTool, arguments)
	_, err := stream.Recv()
	must(t, err)

	server.crash()
	_, result, err := finish(stream)

	equal(t, "next call", text(c.call("echo", `{"message":"after"}`)), "Echo: after")
	await("a new session", readyAfter(before))
	return result, err
}

func readyAfter(generation uint64) func(*pb.ServerEvent) bool {
	return func(event *pb.ServerEvent) bool {
		session := event.GetSession()
		return session.GetState() == pb.SessionState_SESSION_STATE_READY && session.Generation > generation
	}
}
