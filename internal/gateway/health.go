package gateway

import (
	"sync"
	"sync/atomic"

	"github.com/toolpool/toolpool/pool"
)

// Health answers probes, which need no credentials and are not limited or recorded.
type Health struct {
	gateway  *Gateway
	draining atomic.Bool

	mu sync.Mutex
	// changed is closed, and replaced, when any answer may have changed.
	changed chan struct{}
}

// Health returns the health of the service and of its servers.
func (g *Gateway) Health() *Health { return g.health }

// Serving reports whether the service accepts calls. Once false, it stays so.
func (h *Health) Serving() bool { return !h.draining.Load() }

// OfServer reports whether a server can take calls, and whether there is one of that name.
func (h *Health) OfServer(name string) (serving, known bool) {
	server, err := h.gateway.pool.Server(name)
	if err != nil {
		return false, false
	}
	usable := server.State == pool.ServerReady || server.State == pool.ServerIdle
	return h.Serving() && usable && server.Breaker.State != pool.BreakerOpen, true
}

// PublicServers returns the names that anyone may learn: all of them, or none if there are callers.
func (h *Health) PublicServers() []string {
	if !h.gateway.callers.Load().Open() {
		return nil
	}
	return h.gateway.pool.ServerNames()
}

// Changed returns a channel that is closed when any answer may have changed.
func (h *Health) Changed() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.changed
}

func (h *Health) drain() {
	h.draining.Store(true)
	h.notify()
}

func (h *Health) notify() {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.changed)
	h.changed = make(chan struct{})
}
