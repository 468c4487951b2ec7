// Package server serves a [pool.Pool] over gRPC: the services of toolpool.v1,
// with health, reflection, callers, logs, metrics and traces.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/pool"
)

const (
	// maxRequestBytes bounds a request, and maxResponseBytes is what stock gRPC
	// clients accept.
	maxRequestBytes  = 16 << 20
	maxResponseBytes = 4 << 20

	// hurriedFlushTime is what is left of flushTime once a shutdown's time is up.
	hurriedFlushTime = time.Second
)

// Options configures a [Server]. Every field is optional.
type Options struct {
	// Logger gets each change of state, and each RPC at debug level.
	Logger *slog.Logger
	// Callers may use the service. With none, everyone may, as an admin.
	Callers []Caller
	// Insecure allows a public listener without callers.
	Insecure bool
	// TLS, if set, secures every listener. For [Caller.ClientCertName] it has to
	// verify client certificates.
	TLS *tls.Config
	// Metrics, if set, gets the service's collectors.
	Metrics prometheus.Registerer
	// TracerProvider, if set, gets a span for each RPC.
	TracerProvider trace.TracerProvider
	// Reload serves AdminService.ReloadConfig. An error means that nothing changed,
	// and is MISCONFIGURED unless it is a [pool.Failure].
	Reload func(context.Context) (changes pool.Changes, problems []string, err error)
}

// Server is the gRPC service in front of one pool.
type Server struct {
	pool    *pool.Pool
	opts    Options
	log     *slog.Logger
	grpc    *grpc.Server
	health  *healthService
	metrics *metrics // nil if off

	heartbeat time.Duration
	// flushTime is how long clients get to read their responses after the pool has stopped.
	flushTime time.Duration
	// followed is closed when the pool's last event has been logged.
	followed chan struct{}

	callers atomic.Pointer[directory]
	// mu keeps a change of callers and a new public listener from crossing.
	mu     sync.Mutex
	public bool
}

// New returns a server for p. [Server.Shutdown] ends both.
func New(p *pool.Pool, opts Options) (*Server, error) {
	s := &Server{
		pool:      p,
		opts:      opts,
		log:       cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		health:    newHealthService(p),
		heartbeat: 15 * time.Second,
		flushTime: 5 * time.Second,
		followed:  make(chan struct{}),
	}
	if err := s.SetCallers(opts.Callers); err != nil {
		return nil, err
	}
	watcher, err := p.Watch("", nil)
	if err != nil {
		return nil, fmt.Errorf("watch the pool: %w", err)
	}
	if opts.Metrics != nil {
		s.metrics = newMetrics(p)
		if err := opts.Metrics.Register(s.metrics); err != nil {
			return nil, fmt.Errorf("register metrics: %w", err)
		}
	}

	s.grpc = grpc.NewServer(s.grpcOptions()...)
	pb.RegisterToolServiceServer(s.grpc, toolService{Server: s})
	pb.RegisterResourceServiceServer(s.grpc, resourceService{Server: s})
	pb.RegisterPromptServiceServer(s.grpc, promptService{Server: s})
	pb.RegisterAdminServiceServer(s.grpc, adminService{Server: s})
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	reflection.Register(s.grpc)

	go s.follow(watcher)
	return s, nil
}

func (s *Server) grpcOptions() []grpc.ServerOption {
	options := append(s.interceptors(),
		// A worker keeps its grown stack from call to call. When all are busy, an
		// RPC gets a goroutine of its own.
		grpc.NumStreamWorkers(128),
		grpc.MaxConcurrentStreams(10_000),
		// Fixed windows spare each request a ping that estimates the bandwidth.
		grpc.StaticStreamWindowSize(1<<20),
		grpc.StaticConnWindowSize(maxRequestBytes),
		grpc.WriteBufferSize(256<<10),
		// gRPC's own refusal cannot carry a reason, so it is only a backstop.
		grpc.MaxRecvMsgSize(2*maxRequestBytes),
		grpc.MaxHeaderListSize(64<<10),
		// A shutdown has to wait for connections that are still in their handshake.
		grpc.ConnectionTimeout(10*time.Second),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * time.Minute}),
		// Half of the 10 s that clients are promised, since pings bunch up on the way.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	)
	if s.opts.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.opts.TLS)))
	}
	if s.opts.TracerProvider != nil {
		options = append(options, tracing(s.opts.TracerProvider))
	}
	return options
}

// SetCallers replaces the callers, and ends the watches of those that it removes
// or narrows. After an error nothing has changed. It refuses to leave a public
// listener without callers, unless [Options.Insecure] is set.
func (s *Server) SetCallers(callers []Caller) error {
	next, err := newDirectory(callers, s.opts.TLS != nil)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if next.open() && s.public && !s.opts.Insecure {
		return errors.New("a listener that other machines can reach would be left without callers")
	}
	if previous := s.callers.Swap(next); previous != nil {
		previous.retire()
	}
	s.health.unlisted.Store(!next.open())
	return nil
}

// Serve accepts connections until [Server.Shutdown], and then returns nil. With
// no callers it refuses a listener that is neither loopback nor a Unix socket,
// unless [Options.Insecure] is set. It always closes the listener.
func (s *Server) Serve(listener net.Listener) error {
	if !isLocal(listener.Addr()) && !s.goPublic() {
		_ = listener.Close() // The refusal is what matters.
		return fmt.Errorf("other machines can reach %s and no callers are configured: "+
			"add callers, listen on loopback or a Unix socket, or allow it with --insecure", listener.Addr())
	}
	if err := s.grpc.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// goPublic is never undone, because connections outlive their listener.
func (s *Server) goPublic() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.callers.Load().open() && !s.opts.Insecure {
		return false
	}
	s.public = true
	return true
}

func isLocal(addr net.Addr) bool {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.IP.IsLoopback()
	}
	return addr.Network() == "unix"
}

// Shutdown turns health to NOT_SERVING, refuses new calls, and waits for running
// ones until ctx ends. Then it stops the pool, ends all watches, and gives
// clients a few seconds to read their responses. It may be called twice.
func (s *Server) Shutdown(ctx context.Context) {
	s.health.drain()
	s.pool.Shutdown(ctx)
	<-s.followed

	flushed := make(chan struct{})
	go func() {
		s.grpc.GracefulStop()
		close(flushed)
	}()
	defer s.grpc.Stop() // For clients that do not read.
	select {
	case <-flushed:
	case <-time.After(s.flushTime):
	case <-ctx.Done():
		select {
		case <-flushed:
		case <-time.After(hurriedFlushTime):
		}
	}
}
