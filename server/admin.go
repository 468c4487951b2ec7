package server

import (
	"context"
	"errors"

	"github.com/toolpool/toolpool/classify"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

// adminService is reached only by admins; see [Server.authorize].
type adminService struct {
	pb.UnimplementedAdminServiceServer
	*Server
}

func (s adminService) ReloadConfig(ctx context.Context, _ *pb.ReloadConfigRequest) (*pb.ReloadConfigResponse, error) {
	if s.opts.Reload == nil {
		return nil, refusal(classify.Misconfigured, "This toolpool has no configuration file to reload.")
	}
	changes, problems, err := s.opts.Reload(ctx)
	if failure, ok := errors.AsType[*pool.Failure](err); ok {
		return nil, failure
	} else if err != nil {
		return nil, refusal(classify.Misconfigured, "Nothing was changed: %v", err)
	}
	return &pb.ReloadConfigResponse{
		Added:     allValidUTF8(changes.Added),
		Removed:   allValidUTF8(changes.Removed),
		Restarted: allValidUTF8(changes.Restarted),
		Retuned:   allValidUTF8(changes.Retuned),
		Problems:  allValidUTF8(problems),
	}, nil
}

func (s adminService) Reconnect(_ context.Context, req *pb.ReconnectRequest) (*pb.ReconnectResponse, error) {
	return &pb.ReconnectResponse{}, s.pool.Reconnect(req.GetServer())
}

func (s adminService) BeginLogin(ctx context.Context, req *pb.BeginLoginRequest) (*pb.BeginLoginResponse, error) {
	url, err := s.pool.BeginLogin(ctx, req.GetServer(), req.GetRedirectUri())
	return &pb.BeginLoginResponse{AuthorizationUrl: validUTF8(url)}, err
}

func (s adminService) CompleteLogin(ctx context.Context, req *pb.CompleteLoginRequest) (*pb.CompleteLoginResponse, error) {
	return &pb.CompleteLoginResponse{}, s.pool.CompleteLogin(ctx, req.GetServer(), req.GetCallbackUrl())
}
