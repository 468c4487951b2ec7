package servers_test

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// till is a server on the official Go SDK that runs in the test's process, so
// that a test can count the runs of its tools. Neither is safe to repeat.
type till struct {
	*mcp.Server
	// hold, if set, keeps each run of "charge" waiting until it is closed.
	hold chan struct{}

	mu sync.Mutex
	// charges counts runs by their arguments, and tallies by their session.
	charges, tallies map[string]int
}

func newTill() *till {
	s := &till{Server: mcp.NewServer(&mcp.Implementation{Name: "till", Version: "1"}, nil), charges: map[string]int{}, tallies: map[string]int{}}
	anyObject := json.RawMessage(`{"type":"object"}`)
	s.AddTool(&mcp.Tool{Name: "charge", InputSchema: anyObject}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		s.add(s.charges, string(req.Params.Arguments))
		if s.hold != nil {
			<-s.hold
		}
		return say(string(req.Params.Arguments)), nil
	})
	s.AddTool(&mcp.Tool{Name: "tally", InputSchema: anyObject}, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say(strconv.Itoa(s.add(s.tallies, req.Session.ID()))), nil
	})
	return s
}

func (s *till) add(counts map[string]int, key string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts[key]++
	return counts[key]
}

func (s *till) charged() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.charges)
}

// handler speaks 2026-07-28 if it is stateless, and otherwise has sessions.
func (s *till) handler(stateless bool) http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return s.Server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
}

// listen serves on a loopback port for the length of a test, and returns the address.
func listen(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

func at(url string) upstream { return upstream{config: map[string]any{"url": url}} }

// tallies calls "tally" under each session key in turn, and joins the answers.
func (c *client) tallies(keys ...string) (answers string) {
	c.t.Helper()
	for _, key := range keys {
		call := request("tally", `{}`)
		call.SessionKey = key
		result, err := c.Tools.CallTool(c.ctx, call)
		must(c.t, err)
		answers += text(result)
	}
	return answers
}
