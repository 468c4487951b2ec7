//go:build unix

package cli

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/toolpool/toolpool/internal/testing/long"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// collector keeps a line for each span that it is sent.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	spans transcript
}

func (c *collector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	for _, resource := range request.GetResourceSpans() {
		identity := map[string]string{}
		for _, attribute := range resource.GetResource().GetAttributes() {
			identity[attribute.GetKey()] = attribute.GetValue().GetStringValue()
		}
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				fmt.Fprintf(&c.spans, "%s %s %x\n", identity["service.name"], identity["service.version"], span.GetTraceId())
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func (c *collector) overGRPC(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

func (c *collector) overHTTP(t *testing.T) string {
	t.Helper()
	web := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := &collectorpb.ExportTraceServiceRequest{}
		if err := proto.Unmarshal(body, request); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("the collector got %s: %v", r.URL, err)
		}
		_, _ = c.Export(r.Context(), request)
	}))
	t.Cleanup(web.Close)
	return web.URL
}

func TestTraces(t *testing.T) {
	long.Test(t)
	t.Parallel()
	for name, test := range map[string]struct {
		listen   func(*collector, *testing.T) string
		settings []string
		// service is empty if there must be no traces.
		service, warning string
	}{
		"http":     {listen: (*collector).overHTTP, service: "toolpool"},
		"grpc":     {(*collector).overGRPC, []string{"OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_SERVICE_NAME=gateway"}, "gateway", ""},
		"disabled": {listen: (*collector).overHTTP, settings: []string{"OTEL_SDK_DISABLED=TRUE"}},
		"none":     {listen: (*collector).overHTTP, settings: []string{"OTEL_TRACES_EXPORTER=none"}},
		"mistake":  {(*collector).overHTTP, []string{"OTEL_EXPORTER_OTLP_PROTOCOL=smoke"}, "", `tracing is off.*smoke`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, fake := &collector{}, mcptest.Start(t, mcptest.Options{})
			s := serveCommand(t, "--config", configFile(t, "mcp_servers: {fake: "+entry(fake)+"}")).
				env("OTEL_EXPORTER_OTLP_ENDPOINT=" + test.listen(c, t)).env(test.settings...).listening()
			s.run("call", "fake", "echo").exits(0)
			s.signal(syscall.SIGTERM).exits(0).says(test.warning)

			parent := string(fake.Last("tools/call").Param("_meta", "traceparent"))
			switch {
			case test.service == "":
				matches(t, parent+c.spans.String(), `\A\z`)
			case len(parent) < 36:
				t.Errorf("the server got the traceparent %q", parent)
			default:
				matches(t, c.spans.String(), "^"+test.service+" "+testVersion+" "+parent[4:36]+"$")
			}
		})
	}
}
