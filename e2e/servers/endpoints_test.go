package servers_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

const (
	unsafeTool, safeTool = "charge", "balance"
	steadyCallers        = 8
	// querySecret is in each URL, and must show nowhere.
	querySecret = "swordfish-0123456789"
)

// The cases share the replicas, since Python is slow to start. The last leaves one dead.
func TestThreeFastMCPReplicas(t *testing.T) {
	t.Parallel()
	ledger := filepath.Join(t.TempDir(), "ledger")
	replicas := []*replica{{t: t, ledger: ledger, port: "0"}, {t: t, ledger: ledger, port: "0"}, {t: t, ledger: ledger, port: "0"}}
	for _, r := range replicas {
		r.start()
	}
	for _, r := range replicas {
		r.awaitPort()
	}
	t.Run("one answers only 502", func(t *testing.T) { oneAnswers502(t, replicas, "") })
	t.Run("one answers its calls with 502", func(t *testing.T) { oneAnswers502(t, replicas, "tools/call") })
	t.Run("a rolling restart and a SIGKILL", func(t *testing.T) { restartAndKill(t, replicas) })
}

func restartAndKill(t *testing.T, replicas []*replica) {
	c := balance(t, map[string]any{"reconnect": map[string]any{"backoff": "100ms", "max_backoff": "250ms", "park_after": 1000}},
		replicas[0].url(), replicas[1].url(), replicas[2].url())
	await := c.watch()
	awaitState := func(r *replica, state pb.ServerState) {
		await(fmt.Sprint(r.url(), " to be ", state), func(event *pb.ServerEvent) bool {
			return event.GetEndpoint() == r.url() && event.GetEndpointState().GetState() == state
		})
	}
	load := startLoad(c, replicas[0].ledger)
	type outage struct {
		endpoint string
		from, to time.Time
	}
	var outages []outage
	for _, r := range replicas {
		load.awaitAnswersFrom(replicas...)
		from := time.Now()
		_ = r.Terminate() // uvicorn exits by the signal.
		awaitState(r, pb.ServerState_SERVER_STATE_RECONNECTING)
		r.start()
		awaitState(r, pb.ServerState_SERVER_STATE_READY)
		outages = append(outages, outage{r.url(), from, time.Now()})
	}

	load.awaitAnswersFrom(replicas...)
	victim := replicas[load.holdOnOneReplica(replicas)]
	from := time.Now()
	victim.Kill()
	must(t, os.WriteFile(victim.ledger+".released", nil, 0o600))
	awaitState(victim, pb.ServerState_SERVER_STATE_RECONNECTING)
	outages = append(outages, outage{victim.url(), from, time.Now()})
	load.awaitAnswersFrom(slices.DeleteFunc(slices.Clone(replicas), func(r *replica) bool { return r == victim })...)

	failed := load.finish()
	for _, call := range failed {
		if !slices.ContainsFunc(outages, func(o outage) bool {
			return call.endpoint == o.endpoint && call.began.Before(o.to) && call.ended.After(o.from)
		}) {
			t.Errorf("a call failed that was not on a replica as it stopped: %+v", call)
		}
	}
	equal(t, "the SIGKILL failed the unsafe call that it met", slices.ContainsFunc(failed, func(call steadyCall) bool { return call.held }), true)
	c.shows(victim.url(), `toolpool_endpoint_state{endpoint=%q,server="real",state="READY"} 0`, "RECONNECTING")
}

// oneAnswers502 breaks the requests to the first replica that have a method, or all if that is empty.
func oneAnswers502(t *testing.T, replicas []*replica, method string) {
	const threshold = 3
	var broken atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + replicas[0].port})
	faulty := "http://" + listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); err != nil || broken.Load() && bytes.Contains(body, []byte(method)) {
			http.Error(w, "Bad Gateway", http.StatusBadGateway)
		} else {
			proxy.ServeHTTP(w, r)
		}
	})) + "/mcp"
	// The cooldown outlasts the test, so there is no trial.
	c := balance(t, map[string]any{"breaker_threshold": threshold, "breaker_cooldown": "1h"}, faulty, replicas[1].url(), replicas[2].url())
	load := startLoad(c, replicas[0].ledger)
	load.awaitAnswersFrom(replicas[1:]...)
	broken.Store(true)
	wait.Until(t, "the endpoint to be shut out", func() bool {
		e := c.server().Endpoints[0]
		return e.Breaker.State == pb.BreakerState_BREAKER_STATE_OPEN || method == "" && e.State != pb.ServerState_SERVER_STATE_READY
	})
	for range 5 {
		load.awaitAnswersFrom(replicas[1:]...)
	}

	failed := load.finish()
	for _, call := range failed {
		equal(t, "the endpoint of a failure", call.endpoint, faulty)
	}
	if len(failed) > threshold+steadyCallers {
		t.Errorf("%d calls failed, which is more than the threshold and the calls in flight", len(failed))
	}
	if method != "" {
		c.shows(faulty, `toolpool_endpoint_breaker_state{endpoint=%q,server="real",state="OPEN"} 1`, "OPEN")
	}
}

// balance starts toolpool, and waits for all of the endpoints.
func balance(t *testing.T, keys map[string]any, urls ...string) *client {
	for i := range urls {
		urls[i] += "?key=" + querySecret
	}
	c := serve(t, upstream{config: map[string]any{"url": urls}}, keys)
	wait.Until(t, "every endpoint to be ready", func() bool {
		return !slices.ContainsFunc(c.server().Endpoints, func(e *pb.Endpoint) bool { return e.State != pb.ServerState_SERVER_STATE_READY })
	})
	return c
}

// shows checks what an operator sees of a server that works, and of its endpoint that does not.
func (c *client) shows(endpoint, metricFormat, trouble string) {
	c.t.Helper()
	server := c.server()
	equal(c.t, "the server's state", server.State, pb.ServerState_SERVER_STATE_READY)
	equal(c.t, "the server's breaker", server.Breaker.State, pb.BreakerState_BREAKER_STATE_CLOSED)

	response, err := http.Get("http://" + c.MetricsAddr + "/metrics")
	must(c.t, err)
	defer func() { _ = response.Body.Close() }()
	metrics, err := io.ReadAll(response.Body)
	must(c.t, err)
	failures := fmt.Sprintf(`toolpool_endpoint_attempts_total{endpoint=%q,outcome="failed",server="real"} `, endpoint)
	contains(c.t, string(metrics), fmt.Sprintf(metricFormat, endpoint), failures,
		fmt.Sprintf(`toolpool_endpoint_in_flight_calls{endpoint=%q,server="real"} 0`, endpoint))
	equal(c.t, "its failures are counted", strings.Contains(string(metrics), failures+"0\n"), false)
	contains(c.t, c.Output(), "endpoint state", "endpoint="+endpoint)

	seen := []string{string(metrics), c.Output(), server.String()}
	for prefix, args := range map[string][]string{"\n- ": nil, "\n  ": {name}} {
		output, err := exec.Command(os.Getenv("TOOLPOOL_BIN"), append([]string{"status", "--addr", c.Addr}, args...)...).CombinedOutput()
		must(c.t, err)
		for _, e := range server.Endpoints {
			_, rest, found := strings.Cut(string(output), prefix+e.Name+" ")
			row, _, _ := strings.Cut(rest, "\n")
			if !found || strings.Contains(row, trouble) != (e.Name == endpoint) {
				c.t.Errorf("want a row for %s, and %q only in that of %s:\n%s", e.Name, trouble, endpoint, output)
			}
		}
		seen = append(seen, string(output))
	}
	equal(c.t, "the secret shows", strings.Contains(fmt.Sprint(seen), querySecret), false)
}

// replica is a FastMCP process that keeps its port when it is started again.
type replica struct {
	*harness.Process
	t            *testing.T
	ledger, port string
}

func (r *replica) start() {
	command := fastMCP("http", r.ledger)
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = []string{"PORT=" + r.port}
	r.Process = harness.Run(r.t, cmd)
}

func (r *replica) awaitPort() { r.port = r.MustExpect(r.t, `bound to 127\.0\.0\.1:(\d+)\n`)[1] }

func (r *replica) url() string { return "http://127.0.0.1:" + r.port + "/mcp" }

type steadyCall struct {
	id, tool, endpoint string
	held               bool
	began, ended       time.Time
	err                error
}

// steadyLoad keeps calling both tools, and records every call.
type steadyLoad struct {
	*client
	ledger  string
	stopped atomic.Bool
	callers sync.WaitGroup

	mu    sync.Mutex
	calls []steadyCall
}

var lastCallID atomic.Int64

func newCall(tool string) steadyCall {
	return steadyCall{id: fmt.Sprint(tool, lastCallID.Add(1)), tool: tool}
}

func startLoad(c *client, ledger string) *steadyLoad {
	l := &steadyLoad{client: c, ledger: ledger}
	c.t.Cleanup(l.stop)
	for i := range steadyCallers {
		l.callers.Go(func() {
			for !l.stopped.Load() && c.ctx.Err() == nil {
				l.send(newCall([]string{unsafeTool, safeTool}[i%2]))
			}
		})
	}
	return l
}

func (l *steadyLoad) send(call steadyCall) {
	call.began = time.Now()
	result, err := l.Tools.CallTool(l.ctx, request(call.tool, fmt.Sprintf(`{"call":%q,"held":%t}`, call.id, call.held)))
	call.ended, call.err, call.endpoint = time.Now(), err, result.GetInfo().GetEndpoint()+failureOf(err).GetEndpoint()
	if err == nil && text(result) != call.id {
		l.t.Errorf("%s got the answer %q", call.id, text(result))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, call)
}

// awaitAnswersFrom waits until each replica has answered a few more calls.
func (l *steadyLoad) awaitAnswersFrom(replicas ...*replica) {
	l.t.Helper()
	since := time.Now()
	wait.Until(l.t, "answers from each replica", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		answers := map[string]int{}
		for _, call := range l.calls {
			if call.err == nil && call.began.After(since) {
				answers[call.endpoint]++
			}
		}
		return !slices.ContainsFunc(replicas, func(r *replica) bool { return answers[r.url()] < 5 })
	})
}

// holdOnOneReplica starts held calls until one replica runs both tools, and returns its index.
func (l *steadyLoad) holdOnOneReplica(replicas []*replica) int {
	hold := func(tool string) (endpoint string) {
		call := newCall(tool)
		call.held = true
		l.callers.Go(func() { l.send(call) })
		wait.Until(l.t, "a held call to start", func() bool { return len(l.runs()[call.id]) > 0 })
		return l.runs()[call.id][0]
	}
	running := map[string]string{}
	for i := 0; ; i++ {
		tool := []string{unsafeTool, safeTool}[i%2]
		endpoint := hold(tool)
		if other := running[endpoint]; other != "" && other != tool {
			return slices.IndexFunc(replicas, func(r *replica) bool { return r.url() == endpoint })
		}
		running[endpoint] = tool
	}
}

// runs returns the endpoints at which each call has run.
func (l *steadyLoad) runs() map[string][]string {
	lines, err := os.ReadFile(l.ledger)
	must(l.t, err)
	runs := map[string][]string{}
	for line := range strings.Lines(string(lines)) {
		if id, port, _ := strings.Cut(line, " "); strings.HasSuffix(port, "\n") {
			runs[id] = append(runs[id], (&replica{port: strings.TrimSpace(port)}).url())
		}
	}
	return runs
}

func (l *steadyLoad) stop() {
	l.stopped.Store(true)
	l.callers.Wait()
}

// finish checks what holds under any fault, and returns the unsafe calls that failed.
func (l *steadyLoad) finish() (failed []steadyCall) {
	l.t.Helper()
	l.stop()
	runs, repeated := l.runs(), 0
	for _, call := range l.calls {
		switch ran := runs[call.id]; {
		case call.tool == unsafeTool && len(ran) > 1:
			l.t.Errorf("a double run, at %v: %+v", ran, call)
		case call.err == nil && len(ran) == 0:
			l.t.Errorf("an answer without a run: %+v", call)
		case call.err == nil:
			repeated += len(ran) - 1
		case call.tool == safeTool || failureOf(call.err).GetExecution() != pb.Execution_EXECUTION_MAY_HAVE_RUN:
			l.t.Errorf("a call failed that could have moved: %+v", call)
		default:
			failed = append(failed, call)
		}
	}
	l.t.Logf("%d calls, %d safe ones run again, %d unsafe ones failed", len(l.calls), repeated, len(failed))
	return failed
}
