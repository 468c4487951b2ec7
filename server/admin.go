package server

import (
	"context"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/protoconv"
)

type adminService struct {
	pb.UnimplementedAdminServiceServer
	*Server
}

func (s adminService) ReloadConfig(ctx context.Context, req *pb.ReloadConfigRequest) (*pb.ReloadConfigResponse, error) {
	changes, problems, err := s.gateway.Reload(ctx, s.request(ctx, req))
	return protoconv.ReloadResponse(changes, problems), err
}

func (s adminService) Reconnect(ctx context.Context, req *pb.ReconnectRequest) (*pb.ReconnectResponse, error) {
	return &pb.ReconnectResponse{}, s.gateway.Reconnect(ctx, s.request(ctx, req), req.GetServer())
}

func (s adminService) BeginLogin(ctx context.Context, req *pb.BeginLoginRequest) (*pb.BeginLoginResponse, error) {
	url, err := s.gateway.BeginLogin(ctx, s.request(ctx, req), req.GetServer(), req.GetRedirectUri())
	return &pb.BeginLoginResponse{AuthorizationUrl: protoconv.ValidUTF8(url)}, err
}

func (s adminService) CompleteLogin(ctx context.Context, req *pb.CompleteLoginRequest) (*pb.CompleteLoginResponse, error) {
	return &pb.CompleteLoginResponse{}, s.gateway.CompleteLogin(ctx, s.request(ctx, req), req.GetServer(), req.GetCallbackUrl())
}

func (s adminService) RevokeLogin(ctx context.Context, req *pb.RevokeLoginRequest) (*pb.RevokeLoginResponse, error) {
	logout, err := s.gateway.RevokeLogin(ctx, s.request(ctx, req), req.GetServer())
	return &pb.RevokeLoginResponse{WasLoggedIn: logout.WasLoggedIn, Warning: protoconv.ValidUTF8(logout.Warning)}, err
}
