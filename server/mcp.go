package server

import (
	"errors"
	"sync"

	"google.golang.org/grpc"

	"github.com/toolpool/toolpool/classify"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/front/mcp"
	"github.com/toolpool/toolpool/internal/gateway"
	"github.com/toolpool/toolpool/pool"
)

// mcpService carries messages to the MCP front, unchanged.
type mcpService struct {
	pb.UnimplementedMcpServiceServer
	*Server
	front *mcp.Front
}

func (s mcpService) Exchange(req *pb.ExchangeRequest, stream grpc.ServerStreamingServer[pb.ExchangeResponse]) error {
	ctx := stream.Context()
	x := &mcp.Exchange{
		Request: s.request(ctx, req), Server: req.GetServer(), Session: req.GetSession(),
		Body: req.GetMessage(), Listen: len(req.GetMessage()) == 0,
	}
	if who := x.Request.Who; who.Err() != nil && !who.HasJWT() || x.Listen && gateway.Authenticate(who) != nil {
		return s.gateway.Admit(ctx, x.Request)
	}
	if x.Request.Refused != nil {
		return mayBeARepeat(s.gateway.Admit(ctx, x.Request))
	}
	if r := rpcOf(ctx); r != nil {
		r.answered.Store(true) // The front draws for its own responses.
		if !x.Listen {
			r.peer().BeginCall()
			defer r.peer().EndCall()
		}
	}
	var sending sync.Mutex
	x.Send = func(message []byte) error {
		sending.Lock()
		defer sending.Unlock()
		if message == nil {
			return stream.Send(&pb.ExchangeResponse{})
		}
		return stream.Send(&pb.ExchangeResponse{Parts: [][]byte{message}})
	}
	response := s.front.Serve(ctx, x)
	return stream.Send(&pb.ExchangeResponse{Parts: response.Parts, Last: true, Session: response.Session})
}

// mayBeARepeat corrects the refusal of a message that was not kept, whose idempotency key is unknown.
func mayBeARepeat(err error) error {
	failure, ok := errors.AsType[*pool.Failure](err)
	if !ok {
		return err
	}
	corrected := *failure
	corrected.Execution = classify.MayHaveRun
	corrected.Message += " The message was not read. If it repeats an idempotency key, the earlier call may have run."
	return &corrected
}
