package server

import (
	"context"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/gateway"
	"github.com/toolpool/toolpool/internal/protoconv"
	"github.com/toolpool/toolpool/pool"
)

type resourceService struct {
	pb.UnimplementedResourceServiceServer
	*Server
}

func (s resourceService) ListResources(ctx context.Context, req *pb.ListResourcesRequest) (*pb.ListResourcesResponse, error) {
	return query(ctx, s.Server, req.GetServer(), protoconv.ResourceList.Convert, func(encode gateway.Encoder) error {
		return s.gateway.ListResources(ctx, s.request(ctx, req), req.GetServer(), req.GetPageToken(), encode)
	})
}

func (s resourceService) ListResourceTemplates(ctx context.Context, req *pb.ListResourceTemplatesRequest) (*pb.ListResourceTemplatesResponse, error) {
	return query(ctx, s.Server, req.GetServer(), protoconv.TemplateList.Convert, func(encode gateway.Encoder) error {
		return s.gateway.ListResourceTemplates(ctx, s.request(ctx, req), req.GetServer(), req.GetPageToken(), encode)
	})
}

func (s resourceService) ReadResource(ctx context.Context, req *pb.ReadResourceRequest) (*pb.ReadResourceResponse, error) {
	return query(ctx, s.Server, req.GetServer(), protoconv.ResourceContents.Convert, func(encode gateway.Encoder) error {
		return s.gateway.ReadResource(ctx, s.request(ctx, req), req.GetServer(), req.GetUri(), encode)
	})
}

type promptService struct {
	pb.UnimplementedPromptServiceServer
	*Server
}

func (s promptService) ListPrompts(ctx context.Context, req *pb.ListPromptsRequest) (*pb.ListPromptsResponse, error) {
	return query(ctx, s.Server, req.GetServer(), protoconv.PromptList.Convert, func(encode gateway.Encoder) error {
		return s.gateway.ListPrompts(ctx, s.request(ctx, req), req.GetServer(), req.GetPageToken(), encode)
	})
}

func (s promptService) GetPrompt(ctx context.Context, req *pb.GetPromptRequest) (*pb.GetPromptResponse, error) {
	return query(ctx, s.Server, req.GetServer(), protoconv.PromptMessages.Convert, func(encode gateway.Encoder) error {
		return s.gateway.GetPrompt(ctx, s.request(ctx, req), req.GetServer(), req.GetName(), req.GetArguments(), encode)
	})
}

// query runs a request about resources or prompts, and returns its converted answer.
func query[Response any](ctx context.Context, s *Server, server string,
	convert func(server string, result *pool.Result) (Response, error), run func(gateway.Encoder) error,
) (resp Response, err error) {
	s.logField(ctx, "server", server)
	err = run(func(result *pool.Result) (err error) {
		s.logField(ctx, "call_id", result.Info.CallID)
		markAnswered(ctx)
		resp, err = convert(server, result)
		return err
	})
	return resp, err
}
