package server

import (
	"context"
	"runtime"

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
			return underLargeFrame(0, func() error { return next(srv, stream) })
		},
	}
}

//go:noinline
func touchLargeFrame(index int) byte {
	var frame [8 << 10]byte
	return frame[index]
}

// underLargeFrame raises the average stack in use, which is the size that the
// runtime gives new goroutines. Where streams are many, calls then start with
// enough, and touchLargeFrame has nothing to move.
//
//go:noinline
func underLargeFrame(index int, run func() error) error {
	var frame [8 << 10]byte
	err := run()
	runtime.KeepAlive(frame[index])
	return err
}
