package server

import (
	"net"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/pool"
)

// BenchmarkCallTool counts the allocations of the client and of the fake server too.
func BenchmarkCallTool(b *testing.B) {
	for name, options := range map[string]func() Options{
		"plain": func() Options { return Options{} },
		"callers and metrics": func() Options {
			return Options{Callers: []Caller{tokenCaller("agent", "a/*")}, Metrics: prometheus.NewRegistry()}
		},
	} {
		b.Run(name, func(b *testing.B) {
			opts, ctx := options(), b.Context()
			if opts.Callers != nil {
				ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer token-of-agent")
			}
			upstream := mcptest.Start(b, mcptest.Options{})
			p := must(pool.New(pool.Options{}))(b)
			s := must(New(p, opts))(b)
			defer s.Shutdown(ctx)
			p.Configure(pool.Config{Servers: map[string]pool.ServerConfig{"a": {URL: upstream.URL}}})
			listener := must(net.Listen("tcp", "127.0.0.1:0"))(b)
			go func() { _ = s.Serve(listener) }() // A refusal fails the calls.
			conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))(b)
			defer conn.Close()
			client, req := pb.NewToolServiceClient(conn), callOf("echo")
			b.ReportAllocs()
			for b.Loop() {
				must(client.CallTool(ctx, req))(b)
			}
		})
	}
}
