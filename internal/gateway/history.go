package gateway

import (
	"context"
	"encoding/base64"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/internal/history"
	"github.com/toolpool/toolpool/pool"
)

const (
	defaultCallsPage, maxCallsPage = 100, 1000
	callsTokenPrefix               = "calls:"
)

// CallsQuery asks for a page of the history. A filter that is zero matches every call.
type CallsQuery struct {
	Server, Tool, Caller string
	State                pool.CallState
	Execution            classify.Execution
	Retried              bool
	Since, Until         time.Time
	PageSize             int
	PageToken            string
}

// ListCalls returns the calls that the caller may see, newest first. decode runs inside the operation.
func (g *Gateway) ListCalls(ctx context.Context, req Request, decode func() (CallsQuery, error)) (calls []*Call, nextToken string, err error) {
	op := &operation{Request: req, name: "list_calls", needs: needsCaller}
	err = g.run(ctx, op, func() error {
		filter, err := decode()
		if err != nil {
			return err
		}
		query, err := filter.page()
		if err != nil {
			return err
		}
		query.Wanted = g.wantedCalls(ctx, op, &filter)
		page, err := g.history.List(ctx, query)
		if err != nil {
			return historyFailure(ctx, err)
		}
		for i := range page.Records {
			calls = append(calls, recordedCall(&page.Records[i]))
		}
		if page.Next != "" {
			nextToken = base64.RawURLEncoding.EncodeToString([]byte(callsTokenPrefix + page.Next))
		}
		return nil
	})
	return calls, nextToken, err
}

// wantedCalls picks the records that the caller may see and the filter matches.
func (g *Gateway) wantedCalls(ctx context.Context, op *operation, filter *CallsQuery) func(*history.Record) (wanted, costly bool) {
	server, tool := clip.Name(filter.Server), clip.Name(filter.Tool)
	return func(r *history.Record) (wanted, costly bool) {
		if !seesCallsOf(op.Who, r.Caller) || !matches(server, r.Server) || !matches(tool, r.Tool) || !matches(filter.Caller, r.Caller) {
			return false, false
		}
		costly = g.refresh(ctx, r)
		return matches(filter.State, pool.CallState(r.State)) && matches(filter.Execution, r.Execution) && (!filter.Retried || r.Attempts > 1), costly
	}
}

func matches[T ~string](filter, value T) bool { return filter == "" || filter == value }

func (q *CallsQuery) page() (history.Query, error) {
	query := history.Query{Since: q.Since, Until: q.Until, Limit: min(q.PageSize, maxCallsPage)}
	if q.PageSize < 0 {
		return query, Refusal(classify.InvalidRequest, "page_size is negative.")
	} else if q.PageSize == 0 {
		query.Limit = defaultCallsPage
	}
	if q.PageToken != "" {
		token, err := base64.RawURLEncoding.DecodeString(q.PageToken)
		var ours bool
		if query.Below, ours = strings.CutPrefix(string(token), callsTokenPrefix); err != nil || !ours || len(token) > maxRefBytes {
			return query, Refusal(classify.InvalidRequest, "page_token is not one that ListCalls returned.")
		}
	}
	return query, nil
}

// refresh brings the record of a call that had not ended up to date, and reports
// whether it asked the pool. The process that held the call may have died before it
// could write the end.
func (g *Gateway) refresh(ctx context.Context, record *history.Record) (asked bool) {
	if !record.Ended.IsZero() {
		return false
	}
	switch status, err := g.pool.Calls().Get(ctx, pool.CallRef{ID: record.ID}, 0); {
	case err == nil:
		*record = describe(status).record()
	case isCallNotFound(err):
		record.State, record.Reason, record.Execution = string(pool.CallFailed), classify.ConnectionLost, classify.MayHaveRun
		record.Provisional = true
	default:
		return true
	}
	if pool.CallState(record.State).Ended() {
		if record.Ended.IsZero() { // Nobody saw it end.
			record.Ended, record.Provisional = time.Now(), true
		}
		g.history.Add(*record)
	}
	return true
}

func historyFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return Refusal(classify.Cancelled, "The request was cancelled.")
	}
	return Refusal(classify.StoreUnavailable, "The history cannot be read: %v.", err)
}

var droppedDesc = prometheus.NewDesc("toolpool_history_dropped_total",
	"Records that the history or the audit log lost, by the cause.", []string{"cause"}, nil)

// historyMetrics reads the counts of lost records when scraped.
type historyMetrics struct{ *Gateway }

func (historyMetrics) Describe(descs chan<- *prometheus.Desc) { descs <- droppedDesc }

func (m historyMetrics) Collect(samples chan<- prometheus.Metric) {
	counts := map[string]uint64{"unwritten": m.history.Dropped(), "max_size": m.history.Evicted()}
	if audit := m.opts.Audit; audit != nil {
		counts["audit_unwritten"] = audit.Dropped()
	}
	for cause, count := range counts {
		samples <- prometheus.MustNewConstMetric(droppedDesc, prometheus.CounterValue, float64(count), cause)
	}
}
