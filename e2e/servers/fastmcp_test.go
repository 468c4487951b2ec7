package servers_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

func fastMCP(args ...string) []string {
	return append([]string{harness.Path(".tools/fastmcp/bin/python"), harness.Path("e2e/servers/testdata/fastmcp_server.py")}, args...)
}

func TestFastMCPRestartsAndForgetsItsSessions(t *testing.T) {
	t.Parallel()
	server := listener(t, "/mcp", fastMCP("http")...)
	// Behind this proxy, a stale session gets a status that proves nothing.
	proxy := nginx(t, t.TempDir(), fmt.Sprintf(`
		server {
		  listen ADDRESS;
		  location / { proxy_pass %s; proxy_intercept_errors on; error_page 404 = @unknown; }
		  location @unknown { return 503 "MCP session is unknown on this instance"; }
		}`, strings.TrimSuffix(server.config["url"].(string), "/mcp")))
	direct, proxied := serve(t, server, nil), serve(t, at("http://"+proxy+"/mcp"), nil)
	before := text(direct.call("pid", `{}`))
	equal(t, "process behind the proxy", text(proxied.call("pid", `{}`)), before)

	server.crash()
	after := text(direct.call("pid", `{}`))
	equal(t, "a new process", after != before, true)
	if _, err := proxied.Tools.CallTool(proxied.ctx, request("pid", `{}`)); err != nil {
		equal(t, "execution of the call that meets the 503", failureOf(err).GetExecution(), pb.Execution_EXECUTION_MAY_HAVE_RUN)
	}
	equal(t, "the next call", text(proxied.call("pid", `{}`)), after)
}

// The callers give up, and the ping that follows waits behind 20 s of work.
func TestFastMCPWithABacklogIsNotKilled(t *testing.T) {
	t.Parallel()
	c := serve(t, child(t, fastMCP("stdio")...), nil)
	before := text(c.call("pid", `{}`))

	var calls sync.WaitGroup
	for range 40 {
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
			defer cancel()
			_, _ = c.Tools.CallTool(ctx, request("block", `{"seconds":0.5}`)) // Most run out of time.
		})
	}
	calls.Wait()

	equal(t, "process", text(c.call("pid", `{}`)), before)
	equal(t, "generation", c.server().Sessions[0].Generation, 1)
	equal(t, "strikes", c.server().Breaker.ConsecutiveFailures, 0)
}

func TestFastMCPPrintsInFrontOfItsReply(t *testing.T) {
	t.Parallel()
	c := serve(t, child(t, fastMCP("stdio")...), map[string]any{"timeout": "20s"})
	equal(t, "text", text(c.call("fetch", `{}`)), "fetched")
}

func TestFastMCPHoldsALockThroughASlowExit(t *testing.T) {
	t.Parallel()
	lock := filepath.Join(t.TempDir(), "lock")
	c := serve(t, child(t, fastMCP("stdio", lock)...), nil)
	before := c.call("pid", `{}`).Info.SessionGeneration
	await := c.watch()

	_, err := c.Admin.Reconnect(c.ctx, &pb.ReconnectRequest{Server: name})
	must(t, err)
	await("a new session", readyAfter(before))
	starts, err := os.ReadFile(lock)
	must(t, err)
	equal(t, "starts", string(starts), "locked\nlocked\n")
}
