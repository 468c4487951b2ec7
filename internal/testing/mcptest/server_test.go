package mcptest_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"go.uber.org/goleak"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The fake is only worth something if a client that we did not write accepts it.
func TestAnIndependentClientAcceptsEveryKind(t *testing.T) {
	for name, kind := range map[string]struct {
		opts    mcptest.Options
		version string
	}{
		"http":            {mcptest.Options{Transport: mcptest.HTTP}, "2025-11-25"},
		"http stream":     {mcptest.Options{Transport: mcptest.HTTPStream}, "2025-11-25"},
		"sse":             {mcptest.Options{Transport: mcptest.SSE}, "2024-11-05"},
		"stdio":           {mcptest.Options{Transport: mcptest.Stdio}, "2025-11-25"},
		"stateless http":  {mcptest.Options{Transport: mcptest.HTTP, Stateless: true}, "2026-07-28"},
		"stateless stdio": {mcptest.Options{Transport: mcptest.Stdio, Stateless: true}, "2026-07-28"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := mcptest.Start(t, kind.opts)
			for round := 1; round <= 2; round++ {
				if version := useOnce(t, s, kind.opts.Transport); version != kind.version {
					t.Errorf("version = %s, want %s", version, kind.version)
				}
				if s.Runs("echo") != round || s.Handshakes() != round {
					t.Errorf("%d runs and %d handshakes, want %d of each", s.Runs("echo"), s.Handshakes(), round)
				}
				s.Down()
				s.Up()
			}
		})
	}
}

func useOnce(t *testing.T, s *mcptest.Server, kind mcptest.Transport) (version string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c, err := dial(s, kind)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	if err := c.Start(ctx); err != nil {
		t.Fatal(err)
	}
	hello, err := c.Initialize(ctx, mcp.InitializeRequest{})
	if err != nil {
		t.Fatal(err)
	}
	list, err := c.ListTools(ctx, mcp.ListToolsRequest{})
	if err != nil || len(list.Tools) != 2 {
		t.Fatalf("ListTools = %v, %v", list, err)
	}
	result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "echo", Arguments: map[string]int{"n": 1}}})
	if err != nil || mcp.GetTextFromContent(result.Content[0]) != `{"n":1}` {
		t.Fatalf("CallTool = %v, %v", result, err)
	}
	return hello.ProtocolVersion
}

func dial(s *mcptest.Server, kind mcptest.Transport) (*client.Client, error) {
	// A connection kept from before the outage would fail its next request.
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	switch kind {
	case mcptest.Stdio:
		return client.NewStdioMCPClient(s.Command, nil, s.Args...)
	case mcptest.SSE:
		return client.NewSSEMCPClient(s.URL, transport.WithHTTPClient(web))
	default:
		return client.NewStreamableHttpClient(s.URL, transport.WithHTTPBasicClient(web))
	}
}
