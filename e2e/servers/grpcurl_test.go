package servers_test

import (
	"os/exec"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
)

// A newcomer has no stubs: everything goes through reflection.
func TestNewcomerWithGrpcurl(t *testing.T) {
	t.Parallel()
	server := everything["stdio"](t)
	c := serve(t, server, nil)
	grpcurl := func(method, body string) *exec.Cmd {
		return exec.CommandContext(c.ctx, harness.Path(".tools/bin/grpcurl"), "-plaintext", "-d", body, c.Addr, method)
	}
	run := func(method, body string) string {
		t.Helper()
		output, err := grpcurl(method, body).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", method, err, output)
		}
		return string(output)
	}
	const (
		service = "toolpool.v1.ToolService/"
		sum     = `{"server":"real","tool":"get-sum","arguments":{"a":2,"b":3}}`
	)

	contains(t, run(service+"ListTools", `{}`), `"name": "get-sum"`)
	contains(t, run(service+"CallTool", sum), "The sum of 2 and 3 is 5.", `"sessionGeneration": "1"`)
	contains(t, run("grpc.health.v1.Health/Check", `{}`), `"SERVING"`)

	watch := harness.Run(t, grpcurl(service+"WatchSessions", `{}`))
	watch.MustExpect(t, `"snapshot"`)
	server.crash()
	watch.MustExpect(t, `"generation": "1",\s+"state": "SESSION_STATE_CLOSED"`)
	watch.MustExpect(t, `(?s)"current": "SERVER_STATE_RECONNECTING".*"current": "SERVER_STATE_READY"`)
	contains(t, run(service+"CallTool", sum), "The sum of 2 and 3 is 5.", `"sessionGeneration": "2"`)

	// grpcurl can print an error's details only if reflection knows their types.
	output, err := grpcurl(service+"CallTool", `{"server":"real","tool":"get-summ"}`).CombinedOutput()
	equal(t, "grpcurl failed", err != nil, true)
	contains(t, string(output), "Code: NotFound", "get-sum", "google.rpc.ErrorInfo", `"execution": "EXECUTION_NOT_STARTED"`)
}
