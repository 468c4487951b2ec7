package server

import (
	"cmp"
	"context"
	"strings"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/pool"
)

func tracing(provider trace.TracerProvider) grpc.ServerOption {
	return grpc.StatsHandler(otelgrpc.NewServerHandler(
		otelgrpc.WithTracerProvider(provider),
		otelgrpc.WithMeterProvider(noop.NewMeterProvider()),
		otelgrpc.WithPropagators(propagation.TraceContext{}),
		otelgrpc.WithFilter(filters.Not(filters.HealthCheck())),
	))
}

// traceCall names the tool in the RPC's span, and the span in the call's _meta.
func traceCall(ctx context.Context, call *pool.Call) {
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("toolpool.tool", shorten(call.Tool, maxNameBytes)))
	call.Meta = traceRequest(ctx, call.Server, call.Meta)
}

// traceRequest names the server in the RPC's span, and returns meta with that span in it.
func traceRequest(ctx context.Context, server, meta string) string {
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("toolpool.server", shorten(server, maxNameBytes)))
	if rawjson.Field([]byte(meta), "traceparent") != nil {
		return meta // The caller chose a parent itself.
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	for _, name := range []string{"tracestate", "traceparent"} {
		if value := carrier.Get(name); value != "" && rawjson.Field([]byte(meta), name) == nil {
			meta = withMember(meta, name, value)
		}
	}
	return meta
}

// withMember adds a string to a JSON object, or to nothing. Anything else stays
// malformed, for the pool to refuse.
func withMember(object, name, value string) string {
	const space = " \t\r\n"
	rest, isObject := strings.CutPrefix(cmp.Or(strings.TrimLeft(object, space), "{}"), "{")
	if !isObject {
		return object
	}
	if !strings.HasPrefix(strings.TrimLeft(rest, space), "}") {
		rest = "," + rest
	}
	return `{"` + name + `":` + string(rawjson.AppendQuoted(nil, value)) + rest
}
