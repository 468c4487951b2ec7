package server

import (
	"errors"
	"slices"
	"sync"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool"
)

var (
	queuedDesc   = serverDesc("toolpool_queued_calls", "Calls that wait for a session.")
	inFlightDesc = serverDesc("toolpool_in_flight_calls", "Calls that run on shared sessions.")
	sessionsDesc = serverDesc("toolpool_sessions", "Sessions, shared or private.", "kind")
	stateDesc    = serverDesc("toolpool_server_state", "1 for the state that the server is in.", "state")
	breakerDesc  = serverDesc("toolpool_breaker_state", "1 for the state that the server's breaker is in.", "state")

	serverStates = []pool.ServerState{
		pool.ServerIdle, pool.ServerConnecting, pool.ServerReady, pool.ServerReconnecting, pool.ServerParked,
		pool.ServerNeedsAuth, pool.ServerMisconfigured, pool.ServerDraining, pool.ServerStopped,
	}
	breakerStates = []pool.BreakerState{pool.BreakerClosed, pool.BreakerOpen, pool.BreakerHalfOpen}
)

func serverDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"server"}, labels...), nil)
}

// metrics counts calls as they end, and reads everything else from the pool when scraped.
type metrics struct {
	pool     *pool.Pool
	rpcs     *grpcprom.ServerMetrics
	calls    *prometheus.CounterVec
	retries  *prometheus.CounterVec
	duration *prometheus.HistogramVec
	// counted holds the names of the servers that have series.
	counted sync.Map
}

func newMetrics(p *pool.Pool) *metrics {
	return &metrics{
		pool: p,
		rpcs: grpcprom.NewServerMetrics(),
		calls: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "toolpool_calls_total",
			Help: "Requests for tools, resources and prompts, by OK, TOOL_ERROR or the reason of their failure.",
		}, []string{"server", "outcome"}),
		retries: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "toolpool_retries_total",
			Help: "Attempts after the first of a call.",
		}, []string{"server"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "toolpool_call_duration_seconds",
			Help:    "Time from a request to its outcome.",
			Buckets: []float64{.001, .005, .025, .1, .25, .5, 1, 2.5, 10, 30, 120, 300},
		}, []string{"server"}),
	}
}

func (m *metrics) record(server string, start time.Time, result *pool.Result, isToolError bool, err error) {
	outcome, info := "OK", pool.CallInfo{}
	switch failure, failed := errors.AsType[*pool.Failure](err); {
	case failed:
		outcome, info = string(failure.Reason), failure.Info
	case result == nil: // A panic is on its way up.
		outcome = string(classify.Internal)
	case isToolError:
		outcome, info = "TOOL_ERROR", result.Info
	default:
		info = result.Info
	}
	if _, known := m.counted.Load(server); !known && result == nil && !hasName(m.pool.ServerNames(), server) {
		server = "" // Callers can make up any number of names.
	}
	m.calls.WithLabelValues(server, outcome).Inc()
	m.duration.WithLabelValues(server).Observe(time.Since(start).Seconds())
	if info.Attempts > 1 && !info.Replayed {
		m.retries.WithLabelValues(server).Add(float64(info.Attempts - 1))
	}
	m.counted.LoadOrStore(server, nil) // Last, so that no series is missed by a scrape's cleanup for good.
}

func hasName(sorted []string, name string) bool {
	_, found := slices.BinarySearch(sorted, name)
	return found
}

func (m *metrics) forgetRemovedServers() {
	configured := m.pool.ServerNames()
	for key := range m.counted.Range {
		if server, _ := key.(string); server != "" && !hasName(configured, server) {
			m.counted.Delete(server)
			m.calls.DeletePartialMatch(prometheus.Labels{"server": server})
			m.retries.DeleteLabelValues(server)
			m.duration.DeleteLabelValues(server)
		}
	}
}

func (m *metrics) collectors() []prometheus.Collector {
	return []prometheus.Collector{m.rpcs, m.calls, m.retries, m.duration}
}

func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, collector := range m.collectors() {
		collector.Describe(descs)
	}
	for _, desc := range []*prometheus.Desc{queuedDesc, inFlightDesc, sessionsDesc, stateDesc, breakerDesc} {
		descs <- desc
	}
}

func (m *metrics) Collect(samples chan<- prometheus.Metric) {
	m.forgetRemovedServers()
	for _, collector := range m.collectors() {
		collector.Collect(samples)
	}
	servers := m.pool.Servers()
	for i := range servers {
		collectServer(samples, &servers[i])
	}
}

func collectServer(samples chan<- prometheus.Metric, server *pool.Status) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		labels = append([]string{validUTF8(server.Name)}, labels...)
		samples <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	inFlight := 0
	for _, session := range server.Sessions {
		inFlight += session.InFlight
	}
	gauge(queuedDesc, server.Queued)
	gauge(inFlightDesc, inFlight)
	gauge(sessionsDesc, len(server.Sessions), "shared")
	gauge(sessionsDesc, server.PrivateSessions, "private")
	for _, state := range serverStates {
		gauge(stateDesc, oneIf(state == server.State), string(state))
	}
	for _, state := range breakerStates {
		gauge(breakerDesc, oneIf(state == server.Breaker.State), string(state))
	}
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
