package server

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/toolpool/toolpool/classify"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

type toolService struct {
	pb.UnimplementedToolServiceServer
	*Server
}

func (s toolService) CallTool(ctx context.Context, req *pb.CallToolRequest) (*pb.CallToolResponse, error) {
	return s.call(ctx, req, nil)
}

func (s toolService) ReleaseSession(ctx context.Context, req *pb.ReleaseSessionRequest) (*pb.ReleaseSessionResponse, error) {
	who := callerOf(ctx)
	if err := who.checkSees(req.GetServer()); err != nil {
		return nil, err
	}
	return &pb.ReleaseSessionResponse{}, s.pool.ReleaseSession(who.Name, req.GetServer(), req.GetSessionKey())
}

// call serves CallTool and StreamTool.
func (s *Server) call(ctx context.Context, req *pb.CallToolRequest, notify func(pool.Notification)) (resp *pb.CallToolResponse, err error) {
	var result *pool.Result
	if s.metrics != nil {
		defer func(start time.Time) { s.metrics.record(req.GetServer(), start, result, resp.GetIsError(), err) }(time.Now())
	}
	s.logTarget(ctx, "server", req.GetServer())
	s.logTarget(ctx, "tool", req.GetTool())
	who := callerOf(ctx)
	call, err := newCall(who, req)
	if err != nil {
		return nil, err
	}
	call.Notify = notify
	if s.opts.TracerProvider != nil {
		traceCall(ctx, &call)
	}

	if result, err = s.pool.CallTool(ctx, call); err != nil {
		return nil, withSimilarTools(err, who, call.Server)
	}
	limit := cmp.Or(int(min(req.GetMaxResultBytes(), math.MaxInt32)), resultLimit(result))
	if result.InputRequired != nil {
		return inputResponse(call.Server, result, limit)
	}
	return toolResponse(result, limit), nil
}

func resultLimit(result *pool.Result) int {
	return max(cmp.Or(result.MaxBytes, maxResponseBytes), minResultBytes)
}

func newCall(who *caller, req *pb.CallToolRequest) (call pool.Call, err error) {
	call = pool.Call{
		Caller:         who.Name,
		Server:         req.GetServer(),
		Tool:           req.GetTool(),
		Arguments:      req.GetArgumentsJson(),
		Meta:           req.GetMetaJson(),
		IdempotencyKey: req.GetIdempotencyKey(),
		SessionKey:     req.GetSessionKey(),
		TurnID:         req.GetTurnId(),
		AcceptInput:    req.GetAcceptInput(),
	}
	if !who.mayCall(call.Server, call.Tool) {
		return call, who.denied("tool " + quote(call.Tool) + " of server " + quote(call.Server))
	}
	if limit := req.GetMaxResultBytes(); limit > 0 && limit < minResultBytes {
		return call, refusal(classify.InvalidRequest, "max_result_bytes is %d, and the least is %d.", limit, minResultBytes)
	}
	if answers := req.GetContinuation(); answers != nil {
		call.Continuation = &pool.Continuation{Token: answers.GetToken(), Responses: answers.GetResponsesJson()}
	}
	if arguments := req.GetArguments(); arguments != nil {
		call.Arguments, err = structJSON(arguments)
	}
	return call, err
}

// withSimilarTools names the close matches of an unknown tool that the caller may know of.
func withSimilarTools(err error, who *caller, server string) error {
	failure, ok := errors.AsType[*pool.Failure](err)
	if !ok {
		return err
	}
	similar := who.callable(server, failure.Similar)
	if len(similar) == 0 {
		return err
	}
	for i, name := range similar {
		similar[i] = quote(name)
	}
	hinted := *failure // Calls that were joined by a key share the original.
	hinted.Message += " Similar names: " + strings.Join(similar, ", ") + "."
	return &hinted
}
