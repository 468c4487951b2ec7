package gateway

import (
	"cmp"
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/pool"
)

// traceCall names the tool in the request's span, and the span in the call's _meta.
func traceCall(ctx context.Context, call *pool.Call) {
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("toolpool.tool", clip.Name(call.Tool)))
	call.Meta = traceRequest(ctx, call.Server, call.Meta)
}

// traceCallID names a call in the request's span.
func (g *Gateway) traceCallID(ctx context.Context, id string) {
	if g.opts.Tracing {
		trace.SpanFromContext(ctx).SetAttributes(attribute.String("toolpool.call_id", id))
	}
}

// traceRequest names the server in the request's span, and returns meta with that span in it.
func traceRequest(ctx context.Context, server, meta string) string {
	trace.SpanFromContext(ctx).SetAttributes(attribute.String("toolpool.server", clip.Name(server)))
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
