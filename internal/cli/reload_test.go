//go:build unix

package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	toolpoolv1 "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/long"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

// keepCalling calls fake/echo until the test ends, and fails it if a call fails.
// The function that it returns waits for some more answers.
func keepCalling(t *testing.T, c *client) (awaitAnswers func()) {
	t.Helper()
	var answers atomic.Int64
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for t.Context().Err() == nil {
				if _, err := c.CallTool(context.Background(), &toolpoolv1.CallToolRequest{Server: "fake", Tool: "echo"}); err != nil {
					t.Errorf("a call failed: %v", err)
				}
				answers.Add(1)
			}
		})
	}
	t.Cleanup(callers.Wait)
	return func() {
		t.Helper()
		before := answers.Load()
		wait.Until(t, "calls are answered", func() bool { return answers.Load() > before+8 })
	}
}

func (c *client) awaitThreshold(t *testing.T, want uint32) {
	t.Helper()
	c.awaitServer(t, "fake", fmt.Sprint("has the threshold ", want), func(s *toolpoolv1.Server) bool { return s.GetBreaker().GetThreshold() == want })
}

func TestReloadFailsNoCall(t *testing.T) {
	long.Test(t)
	t.Parallel()
	for name, route := range map[string]struct {
		flags   []string
		trigger func(*service)
	}{
		"SIGHUP":       {trigger: func(s *service) { s.signal(syscall.SIGHUP) }},
		"ReloadConfig": {trigger: func(s *service) { s.run("reload").exits(0).prints(`^(Retuned|Restarted) +fake$`) }},
		"watch":        {flags: []string{"--watch"}, trigger: func(*service) {}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := mcptest.Start(t, mcptest.Options{Transport: mcptest.Stdio})
			// Calls take long enough for each reload to land in the middle of some.
			fake.Tool(`{"name":"echo"}`, func(r *mcptest.Request) {
				time.Sleep(20 * time.Millisecond)
				mcptest.Echo(r)
			})
			path := configFile(t, "mcp_servers: {fake: "+entry(fake, "breaker_threshold: 7", "ready_wait: 1m")+"}")
			s := serve(t, append(route.flags, "--config", path)...)
			c := s.dial()
			awaitAnswers := keepCalling(t, c)
			change := func(threshold uint32, keys ...string) {
				t.Helper()
				awaitAnswers()
				write(t, path+".new", "mcp_servers: {fake: "+entry(fake, append(keys, "ready_wait: 1m")...)+"}")
				must(t, os.Rename(path+".new", path))
				route.trigger(s)
				c.awaitThreshold(t, threshold)
			}

			c.awaitThreshold(t, 7)
			change(3)
			change(9, "breaker_threshold: 9")
			change(3, "breaker_threshold: 0")
			s.stderr.await(t, `level=WARN .*breaker_threshold`)
			if handshakes := fake.Handshakes(); handshakes != 1 {
				t.Errorf("new tuning made %d handshakes", handshakes)
			}
			old := fake.Last("tools/call").Process
			change(5, "breaker_threshold: 5", "env: {NEW: setting}")
			wait.Until(t, "the old child has ended", old.Exited)
			awaitAnswers()
		})
	}
}

func TestReloadReportsWhatItDidAndWhatItCouldNot(t *testing.T) {
	t.Parallel()
	fake := mcptest.Start(t, mcptest.Options{})
	servers := "mcp_servers: {fake: " + entry(fake) + "}"
	path := configFile(t, "listen: 127.0.0.1:0", servers)
	s := command(t, "serve", "--config", path).listening()
	s.run("reload").exits(0).printsExactly("Reloaded; no server changed.\n").says(`\A\z`)

	write(t, path, "mcp_servers: [")
	s.run("reload").exits(exitRejected).says(`toolpool.yaml:\d`)
	must(t, os.Remove(path))
	s.signal(syscall.SIGHUP).stderr.await(t, `reload refused.*no such file`)
	s.run("call", "fake", "echo").exits(0)

	write(t, path, "listen: unix:"+socketPath(t), "metrics_listen: 127.0.0.1:0", "store: "+quoted("redis://:hunter22@"+s.addr),
		"mcp_servers: {other: "+entry(fake)+"}")
	s.run("reload").exits(0).printsExactly("Added    other\nRemoved  fake\n").
		says(`\A.*: listen: .* restart\n.*: metrics_listen: .* restart\n.*: store: the change takes effect at the next restart\n\z`)

	write(t, path, "listen: 127.0.0.1:0", "callers: {ops: {token: the-token-of-the-operator, admin: true}}", servers)
	s.run("reload", "--json").exits(0).prints(`"added":\["fake"\].*"problems":\[\]`)
	s.run("status").exits(exitFailed).says(`TOOLPOOL_TOKEN`)
	s.run("status").env("TOOLPOOL_TOKEN=the-token-of-the-operator").exits(0)
}

func TestWatchFollowsSymlinkSwapsAndImports(t *testing.T) {
	t.Parallel()
	fake, dir := mcptest.Start(t, mcptest.Options{}), t.TempDir()
	imported := filepath.Join(t.TempDir(), "mcp.json")
	// This is how Kubernetes updates a mounted ConfigMap.
	publish := func(version string, lines ...string) {
		write(t, filepath.Join(dir, version, "toolpool.yaml"), lines...)
		must(t, os.Symlink(version, filepath.Join(dir, "..data_tmp")))
		must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	publish("..1", "mcp_servers: {first: "+entry(fake)+"}")
	must(t, os.Symlink("..data/toolpool.yaml", filepath.Join(dir, "toolpool.yaml")))
	s := serve(t, "--watch", "--config", filepath.Join(dir, "toolpool.yaml"))
	c := s.dial()

	write(t, imported, `{"mcpServers": {"second": {"url": `+quoted(fake.URL)+`}}}`)
	publish("..2", "import: ["+quoted(imported)+"]")
	c.awaitState(t, "second", "READY")

	write(t, imported, `{"mcpServers": {`)
	s.stderr.await(t, `reload refused.*mcp.json`)
	c.awaitState(t, "second", "READY")
	write(t, imported, `{"mcpServers": {"third": {"url": `+quoted(fake.URL)+`}}}`)
	c.awaitState(t, "third", "READY")
}
