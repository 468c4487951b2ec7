package server

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

func TestGRPCStillReadsARequestInPieces(t *testing.T) {
	t.Parallel()
	check := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if _, ok := grpc.ServerTransportStreamFromContext(ctx).(wireStream); !ok {
			t.Error("this gRPC lacks the methods of wireStream, so requests are read before they are admitted")
		}
		return next(ctx, request)
	}
	f := start(t, Options{UnaryInterceptors: []grpc.UnaryServerInterceptor{check}})
	must(f.CallTool(f.ctx, callOf("echo")))(t)
}

func TestTheBudgetHoldsIfGRPCOnlyReadsWholeRequests(t *testing.T) {
	t.Parallel()
	f := start(t, Options{})
	sent := keyedCall("key", largeArguments)
	receive := func() (got *pb.CallToolRequest, refused error) {
		r, got := (&service{server: f.server}).begin(f.ctx), &pb.CallToolRequest{}
		defer r.room.Release()
		must(0, r.receive(got, func(into any) error { return proto.Unmarshal(must(proto.Marshal(sent))(t), into.(proto.Message)) }))(t)
		return got, r.refused
	}
	if got, refused := receive(); refused != nil || !proto.Equal(got, sent) {
		t.Errorf("the request did not arrive whole: %v", refused)
	}
	f.fillBudget()
	if got, refused := receive(); refused == nil || got.GetIdempotencyKey() != "key" {
		t.Errorf("got key %q and %v, want the key and a refusal", got.GetIdempotencyKey(), refused)
	}
}
