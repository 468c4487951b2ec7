package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metricsEndpoint serves /metrics. Its registerer is nil if metrics are off.
type metricsEndpoint struct {
	registerer prometheus.Registerer
	address    string
	close      func()
}

func serveMetrics(address string, logger *slog.Logger) (*metricsEndpoint, error) {
	if address == "" {
		return &metricsEndpoint{close: func() {}}, nil
	}
	listener, err := listen(address, true)
	if err != nil {
		return nil, fmt.Errorf("metrics_listen: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	errorLog := slog.NewLogLogger(logger.Handler(), slog.LevelWarn)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: errorLog, MaxRequestsInFlight: 8}))
	web := &http.Server{
		Handler: mux, ErrorLog: errorLog,
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute,
	}
	go func() {
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("metrics are no longer served", "error", err)
		}
	}()
	return &metricsEndpoint{registerer: registry, address: addressOf(listener), close: func() { _ = web.Close() }}, nil
}
