package server

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/ratelimit"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/selector"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"

	"github.com/toolpool/toolpool/classify"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

// layer is one step of the chain. Having both forms in one value keeps unary and
// streaming RPCs from drifting apart.
type layer struct {
	unary  grpc.UnaryServerInterceptor
	stream grpc.StreamServerInterceptor
}

// when skips the layer, and its cost, for RPCs that do not match.
func (l layer) when(match func(context.Context, interceptors.CallMeta) bool) layer {
	matcher := selector.MatchFunc(match)
	return layer{selector.UnaryServerInterceptor(l.unary, matcher), selector.StreamServerInterceptor(l.stream, matcher)}
}

// interceptors returns the chain, outermost first. Metrics and logs see the final
// status of every RPC. The layers inside statusLayer fail with a *pool.Failure.
func (s *Server) interceptors() []grpc.ServerOption {
	layers := []layer{stackLayer()}
	if s.metrics != nil {
		layers = append(layers, layer{s.metrics.rpcs.UnaryServerInterceptor(), s.metrics.rpcs.StreamServerInterceptor()})
	}
	onPanic := recovery.WithRecoveryHandlerContext(s.recovered)
	layers = append(layers,
		s.logLayer().when(s.logsRPCs),
		statusLayer(),
		layer{recovery.UnaryServerInterceptor(onPanic), recovery.StreamServerInterceptor(onPanic)},
		layer{auth.UnaryServerInterceptor(s.authorize), auth.StreamServerInterceptor(s.authorize)}.when(s.isGuarded),
		s.rateLayer().when(isRateLimited),
		sizeLayer(),
	)
	var options []grpc.ServerOption
	for _, l := range layers {
		options = append(options, grpc.ChainUnaryInterceptor(l.unary), grpc.ChainStreamInterceptor(l.stream))
	}
	return options
}

func (s *Server) recovered(ctx context.Context, cause any) error {
	method, _ := grpc.Method(ctx)
	s.log.LogAttrs(ctx, slog.LevelError, "panic", slog.String("method", method),
		slog.String("cause", fmt.Sprint(cause)), slog.String("stack", string(debug.Stack())))
	return &pool.Failure{
		Reason:    classify.Internal,
		Execution: classify.MayHaveRun,
		Message:   "The request met a bug in toolpool, whose log has the details.",
	}
}

func (s *Server) isGuarded(_ context.Context, rpc interceptors.CallMeta) bool {
	return !s.callers.Load().open() && rpc.Service != grpc_health_v1.Health_ServiceDesc.ServiceName
}

var adminPrefix = "/" + pb.AdminService_ServiceDesc.ServiceName + "/"

func (s *Server) authorize(ctx context.Context) (context.Context, error) {
	who, err := s.callers.Load().identify(ctx)
	if err != nil {
		return nil, err
	}
	logging.AddFields(ctx, logging.Fields{"caller", who.Name})
	if method, _ := grpc.Method(ctx); strings.HasPrefix(method, adminPrefix) && !who.Admin {
		return nil, who.denied("AdminService, which is for admins")
	}
	return context.WithValue(ctx, callerKey{}, who), nil
}

// isRateLimited spares reflection, or each call from grpcurl would count twice.
func isRateLimited(ctx context.Context, rpc interceptors.CallMeta) bool {
	return callerOf(ctx).RatePerSecond > 0 && !strings.HasPrefix(rpc.Service, "grpc.reflection.")
}

// limiter serves one RPC. It keeps the pool's refusal, of which the middleware
// passes on only the text.
type limiter struct {
	pool    *pool.Pool
	refusal error
}

func (l *limiter) Limit(ctx context.Context) error {
	who := callerOf(ctx)
	l.refusal = l.pool.AllowCaller(ctx, who.Name, who.RatePerSecond, who.RateBurst)
	return l.refusal
}

func (l *limiter) restore(err error) error {
	if l.refusal != nil {
		return l.refusal
	}
	return err
}

func (s *Server) rateLayer() layer {
	return layer{
		func(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			l := &limiter{pool: s.pool}
			resp, err := ratelimit.UnaryServerInterceptor(l)(ctx, req, info, next)
			return resp, l.restore(err)
		},
		func(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			l := &limiter{pool: s.pool}
			return l.restore(ratelimit.StreamServerInterceptor(l)(srv, stream, info, next))
		},
	}
}

func sizeLayer() layer {
	return layer{
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := checkSize(req); err != nil {
				return nil, err
			}
			return next(ctx, req)
		},
		func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return next(srv, sizeCheckedStream{stream})
		},
	}
}

type sizeCheckedStream struct{ grpc.ServerStream }

func (s sizeCheckedStream) RecvMsg(req any) error {
	if err := s.ServerStream.RecvMsg(req); err != nil {
		return err
	}
	return checkSize(req)
}

func checkSize(req any) error {
	message, _ := req.(proto.Message)
	if size := proto.Size(message); size > maxRequestBytes {
		return refusal(classify.InvalidRequest, "The request is %d bytes, and the limit is %d.", size, maxRequestBytes)
	}
	return nil
}
