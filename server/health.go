package server

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool"
)

const healthPrefix = "mcp/"

// healthService answers from the pool. The stock one cannot forget a server, lists
// every name to anyone, and has watches that hold up a shutdown.
type healthService struct {
	healthpb.UnimplementedHealthServer
	pool *pool.Pool
	// unlisted keeps the servers' names out of List, which needs no credentials.
	unlisted atomic.Bool
	draining atomic.Bool

	mu sync.Mutex
	// changed is closed, and replaced, when any answer may have changed.
	changed chan struct{}
}

func newHealthService(p *pool.Pool) *healthService {
	return &healthService{pool: p, changed: make(chan struct{})}
}

func (h *healthService) drain() {
	h.draining.Store(true)
	h.notify()
}

func (h *healthService) notify() {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *healthService) nextChange() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.changed
}

func (h *healthService) statusOf(service string) healthpb.HealthCheckResponse_ServingStatus {
	serving := !h.draining.Load()
	if service != "" {
		name, isServer := strings.CutPrefix(service, healthPrefix)
		server, err := h.pool.Server(name)
		if !isServer || err != nil {
			return healthpb.HealthCheckResponse_SERVICE_UNKNOWN
		}
		serving = serving && (server.State == pool.ServerReady || server.State == pool.ServerIdle) &&
			server.Breaker.State != pool.BreakerOpen
	}
	if serving {
		return healthpb.HealthCheckResponse_SERVING
	}
	return healthpb.HealthCheckResponse_NOT_SERVING
}

func (h *healthService) Check(_ context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	current := h.statusOf(req.GetService())
	if current == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Errorf(codes.NotFound, `There is no service %s. Health is known for "" and "mcp/NAME".`, quote(req.GetService()))
	}
	return &healthpb.HealthCheckResponse{Status: current}, nil
}

func (h *healthService) List(context.Context, *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	statuses := map[string]*healthpb.HealthCheckResponse{"": {Status: h.statusOf("")}}
	if !h.unlisted.Load() {
		for _, name := range h.pool.ServerNames() {
			statuses[validUTF8(healthPrefix+name)] = &healthpb.HealthCheckResponse{Status: h.statusOf(healthPrefix + name)}
		}
	}
	return &healthpb.HealthListResponse{Statuses: statuses}, nil
}

func (h *healthService) Watch(req *healthpb.HealthCheckRequest, stream grpc.ServerStreamingServer[healthpb.HealthCheckResponse]) error {
	sent := healthpb.HealthCheckResponse_UNKNOWN
	for {
		changed, last := h.nextChange(), h.draining.Load()
		if current := h.statusOf(req.GetService()); current != sent {
			if err := stream.Send(&healthpb.HealthCheckResponse{Status: current}); err != nil {
				return err
			}
			sent = current
		}
		if last {
			return refusal(classify.ShuttingDown, "toolpool is shutting down.")
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return status.FromContextError(stream.Context().Err()).Err()
		}
	}
}
