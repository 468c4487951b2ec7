package server

import (
	"context"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/gateway"
	"github.com/toolpool/toolpool/internal/protoconv"
	"github.com/toolpool/toolpool/pool"
)

func (s promptService) CompletePrompt(ctx context.Context, req *pb.CompletePromptRequest) (*pb.CompletePromptResponse, error) {
	asked := pool.Completion{Prompt: req.GetName(), Argument: req.GetArgument(), Value: req.GetValue(), Known: req.GetArguments()}
	completion, err := s.complete(ctx, s.request(ctx, req), req.GetServer(), asked)
	return &pb.CompletePromptResponse{Completion: completion}, err
}

func (s resourceService) CompleteResourceTemplate(ctx context.Context, req *pb.CompleteResourceTemplateRequest) (*pb.CompleteResourceTemplateResponse, error) {
	asked := pool.Completion{URITemplate: req.GetUriTemplate(), Argument: req.GetArgument(), Value: req.GetValue(), Known: req.GetArguments()}
	completion, err := s.complete(ctx, s.request(ctx, req), req.GetServer(), asked)
	return &pb.CompleteResourceTemplateResponse{Completion: completion}, err
}

func (s *Server) complete(ctx context.Context, req gateway.Request, server string, asked pool.Completion) (*pb.Completion, error) {
	return query(ctx, s, server, protoconv.Completion, func(encode gateway.Encoder) error {
		return s.gateway.Complete(ctx, req, server, asked, encode)
	})
}
