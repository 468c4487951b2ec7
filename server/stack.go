package server

import (
	"context"

	"google.golang.org/grpc"
)

// stackLayer gives a call all the stack that it will need, while there are few
// frames to move. That matters once watches and slow calls hold every stream
// worker, for then each call starts on a new goroutine.
func stackLayer() layer {
	return layer{
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			touchLargeFrame(0)
			return next(ctx, req)
		},
		func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			return next(srv, stream)
		},
	}
}

//go:noinline
func touchLargeFrame(index int) byte {
	var frame [8 << 10]byte
	return frame[index]
}
