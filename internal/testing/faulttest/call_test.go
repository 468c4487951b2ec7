package faulttest

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// request goes to the server "fake" and the tool "echo" unless it names others.
type request = pb.CallToolRequest

func args(json string) *pb.CallToolRequest_ArgumentsJson {
	return &pb.CallToolRequest_ArgumentsJson{ArgumentsJson: json}
}

// verdict is a call's status code and its two trailers.
type verdict struct {
	code              codes.Code
	reason, execution string
}

var (
	answered        = verdict{}
	upstreamError   = verdict{codes.Unknown, "UPSTREAM_ERROR", "ANSWERED"}
	tooLarge        = verdict{codes.OutOfRange, "RESULT_TOO_LARGE", "ANSWERED"}
	lost            = verdict{codes.Aborted, "CONNECTION_LOST", "MAY_HAVE_RUN"}
	badResponse     = verdict{codes.Aborted, "BAD_RESPONSE", "MAY_HAVE_RUN"}
	timedOut        = verdict{codes.DeadlineExceeded, "TIMEOUT", "MAY_HAVE_RUN"}
	inputRequired   = verdict{codes.FailedPrecondition, "INPUT_REQUIRED", "MAY_HAVE_RUN"}
	staleToken      = verdict{codes.FailedPrecondition, "CONTINUATION_EXPIRED", "MAY_HAVE_RUN"}
	unavailable     = refused(codes.Unavailable, "SERVER_UNAVAILABLE")
	breakerOpen     = refused(codes.Unavailable, "BREAKER_OPEN")
	shuttingDown    = refused(codes.Unavailable, "SHUTTING_DOWN")
	rateLimited     = refused(codes.ResourceExhausted, "RATE_LIMITED")
	overloaded      = refused(codes.ResourceExhausted, "OVERLOADED")
	budgetExhausted = refused(codes.ResourceExhausted, "BUDGET_EXHAUSTED")
	needsAuth       = refused(codes.FailedPrecondition, "NEEDS_AUTH")
	requestRefused  = refused(codes.FailedPrecondition, "REQUEST_REFUSED")
	misconfigured   = refused(codes.FailedPrecondition, "MISCONFIGURED")
	sessionLost     = refused(codes.FailedPrecondition, "SESSION_LOST")
	keyReused       = refused(codes.FailedPrecondition, "KEY_REUSED")
	invalid         = refused(codes.InvalidArgument, "INVALID_REQUEST")
	noServer        = refused(codes.NotFound, "SERVER_NOT_FOUND")
	noTool          = refused(codes.NotFound, "TOOL_NOT_FOUND")
	// gaveUp is made by the caller's own gRPC library, so it has no trailers.
	gaveUp = verdict{code: codes.Canceled}
)

func refused(code codes.Code, reason string) verdict { return verdict{code, reason, "NOT_STARTED"} }

// outcome is all that a caller learns from one call.
type outcome struct {
	*pb.CallToolResponse
	verdict    verdict
	message    string
	failure    *pb.CallFailure
	retryAfter time.Duration
}

func (o outcome) text() string {
	var text strings.Builder
	for _, block := range o.GetContent() {
		text.WriteString(block.GetText())
	}
	return text.String()
}

// try makes a call and expects nothing of it.
func (r *rig) try(ctx context.Context, req *request, options ...grpc.CallOption) outcome {
	req.Server, req.Tool = cmp.Or(req.GetServer(), "fake"), cmp.Or(req.GetTool(), "echo")
	var trailer metadata.MD
	response, err := r.tools.CallTool(ctx, req, append(options, grpc.Trailer(&trailer))...)
	s := status.Convert(err)
	o := outcome{CallToolResponse: response, message: s.Message(), verdict: verdict{
		s.Code(), strings.Join(trailer["toolpool-reason"], ","), strings.Join(trailer["toolpool-execution"], ","),
	}}
	for _, detail := range s.Details() {
		switch detail := detail.(type) {
		case *pb.CallFailure:
			o.failure = detail
		case *errdetails.RetryInfo:
			o.retryAfter = detail.GetRetryDelay().AsDuration()
		}
	}
	return o
}

func (r *rig) expect(want verdict, o outcome) outcome {
	r.Helper()
	if o.verdict != want {
		r.Errorf("got %v %q %q, want %v %q %q: %s", o.verdict.code, o.verdict.reason, o.verdict.execution,
			want.code, want.reason, want.execution, o.message)
	}
	return o
}

// send makes a call and checks its verdict. It may be used from any goroutine.
func (r *rig) send(want verdict, req *request) outcome {
	r.Helper()
	return r.expect(want, r.try(r.ctx(), req))
}

func (r *rig) call(want verdict, tool string) outcome {
	r.Helper()
	return r.send(want, &request{Tool: tool})
}

// begin starts a call. The function that it returns waits for its end.
func (r *rig) begin(ctx context.Context, req *request) func(want verdict) outcome {
	done := make(chan outcome, 1)
	go func() { done <- r.try(ctx, req) }()
	return func(want verdict) outcome {
		r.Helper()
		return r.expect(want, <-done)
	}
}

// running starts a call and waits until the fake has started its tool.
func (r *rig) running(ctx context.Context, req *request) func(want verdict) outcome {
	r.Helper()
	tool := req.GetTool()
	before := r.fake.Runs(tool)
	end := r.begin(ctx, req)
	r.until(tool+" runs", func() bool { return r.fake.Runs(tool) > before })
	return end
}

// crowd starts n calls. The function that it returns waits for all to end.
func (r *rig) crowd(n int, want verdict, tool string) (wait func()) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() { r.call(want, tool) })
	}
	return calls.Wait
}

func (r *rig) list(servers ...string) *pb.ListToolsResponse {
	r.Helper()
	list, err := r.tools.ListTools(r.ctx(), &pb.ListToolsRequest{Servers: servers})
	r.must(err)
	return list
}

// toolNames lists the fake's tools, separated by spaces.
func (r *rig) toolNames() string {
	r.Helper()
	var names []string
	for _, tool := range r.list("fake").GetTools() {
		names = append(names, tool.GetName())
	}
	return strings.Join(names, " ")
}

func (r *rig) reconnect() {
	r.Helper()
	_, err := pb.NewAdminServiceClient(r.conn).Reconnect(r.ctx(), &pb.ReconnectRequest{Server: "fake"})
	r.must(err)
}
