package server_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http/httptest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	toolpoolv1 "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/pool"
	"github.com/toolpool/toolpool/server"
)

// This embeds the service in a program, and calls a tool through it.
func Example() {
	ctx := context.Background()
	upstream := httptest.NewServer(mcptest.New(mcptest.Options{})) // Stands for any MCP server.
	defer upstream.Close()

	p := must(pool.New(pool.Options{}))
	service := must(server.New(p, server.Options{}))
	defer service.Shutdown(ctx)
	p.Configure(pool.Config{Servers: map[string]pool.ServerConfig{"demo": {URL: upstream.URL}}})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		if err := service.Serve(listener); err != nil {
			log.Fatal(err)
		}
	}()

	conn := must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	resp := must(toolpoolv1.NewToolServiceClient(conn).CallTool(ctx, &toolpoolv1.CallToolRequest{
		Server: "demo",
		Tool:   "echo",
		Args:   &toolpoolv1.CallToolRequest_ArgumentsJson{ArgumentsJson: `{"hello":"world"}`},
	}))
	fmt.Println(resp.GetContent()[0].GetText())
	// Output: {"hello":"world"}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
