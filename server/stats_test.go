package server

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestGetServiceSaysWhoAsks(t *testing.T) {
	t.Parallel()
	admin := tokenCaller("root")
	admin.Admin, admin.Approves = true, true
	open, guarded := start(t, Options{}), start(t, Options{Callers: []Caller{admin, tokenCaller("agent")}})
	for want, got := range map[string]*pb.GetServiceResponse{
		`version: "dev" admin: true approves: true`:                                  must(open.GetService(open.ctx, &pb.GetServiceRequest{}))(t),
		`version: "dev" has_callers: true caller: "root" admin: true approves: true`: must(guarded.GetService(guarded.as("root"), &pb.GetServiceRequest{}))(t),
		`version: "dev" has_callers: true caller: "agent"`:                           must(guarded.GetService(guarded.as("agent"), &pb.GetServiceRequest{}))(t),
	} {
		if skew := time.Since(got.GetTime().AsTime()); skew.Abs() > patience {
			t.Errorf("the clock is off by %s", skew)
		}
		got.Time = nil
		wantProto(t, got, want)
	}
}

func TestAttemptsAreListedAndCountedForThoseWhoSeeTheCall(t *testing.T) {
	t.Parallel()
	f := start(t, Options{Callers: []Caller{tokenCaller("agent"), tokenCaller("other")}},
		withTool("unsafe", mcptest.Status(502, "")), withTool("wrong", func(r *mcptest.Request) { r.ToolError("no") }),
		func(f *fixture) {
			f.a.Tool(`{"name":"safe","annotations":{"readOnlyHint":true}}`, mcptest.InTurn(mcptest.Status(502, ""), mcptest.Echo))
		})
	agent := f.as("agent")
	for _, tool := range []string{"safe", "unsafe", "wrong", "missing"} {
		_, _ = f.CallTool(agent, callOf(tool)) // The counts say how each went.
	}
	_, _ = f.CallTool(agent, &pb.CallToolRequest{Server: "unknown", Tool: "echo"})

	retried := must(f.calls().ListCalls(agent, &pb.ListCallsRequest{Retried: true}))(t).GetCalls()
	if len(retried) != 1 || len(retried[0].GetAttemptLog()) != 2 {
		t.Fatalf("listed %v", retried)
	}
	for i, want := range []string{`reason: FAILURE_REASON_BAD_RESPONSE execution: EXECUTION_MAY_HAVE_RUN`, `execution: EXECUTION_ANSWERED`} {
		attempt := retried[0].GetAttemptLog()[i]
		if attempt.GetStartTime() == nil || attempt.GetEndTime() == nil || attempt.GetSessionGeneration() == 0 {
			t.Errorf("attempt %d is %v", i, attempt)
		}
		attempt.StartTime, attempt.EndTime, attempt.SessionGeneration = nil, nil, 0
		wantProto(t, attempt, want)
	}

	if twice := must(f.calls().ListCalls(agent, &pb.ListCallsRequest{MayHaveRunTwice: true}))(t).GetCalls(); len(twice) != 1 || twice[0].GetTool() != "safe" {
		t.Errorf("may have run twice: %v", twice)
	}
	f.wantListed(agent, &pb.ListCallsRequest{Server: "a", Failed: true}, "agent missing FAILED TOOL_NOT_FOUND NOT_STARTED", "agent unsafe FAILED BAD_RESPONSE MAY_HAVE_RUN")

	stats := must(f.calls().GetCallStats(agent, &pb.GetCallStatsRequest{}))(t)
	if len(stats.GetIntervals()) != 60 || len(stats.GetServers()) != 1 || stats.GetServers()["a"].GetCalls() != 4 || stats.GetTotal().GetP95Latency() == nil {
		t.Errorf("got %v", stats)
	}
	stats.Total.MedianLatency, stats.Total.P95Latency = nil, nil
	wantProto(t, stats.GetTotal(), `calls: 5 failed: 3 may_have_run: 1 tool_errors: 1 retried: 1 may_have_run_twice: 1`)
	wantProto(t, must(f.calls().GetCallStats(agent, &pb.GetCallStatsRequest{Server: "b"}))(t).GetTotal(), ``)
	wantProto(t, must(f.calls().GetCallStats(f.as("other"), &pb.GetCallStatsRequest{}))(t).GetTotal(), ``)

	wantFailure(t, errorOf(f.calls().GetCallStats(agent, &pb.GetCallStatsRequest{Intervals: 241})), codes.InvalidArgument, "INVALID_REQUEST", "240")
	wantFailure(t, errorOf(f.calls().GetCallStats(agent, &pb.GetCallStatsRequest{Window: durationpb.New(-time.Hour)})), codes.InvalidArgument, "INVALID_REQUEST", "window")
}
