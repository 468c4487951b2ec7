package pool

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// A server that is slow is not dead.

func (b *bubble) startsIn(d time.Duration) {
	b.host.On("initialize", delayed(d, (*mcptest.Request).Serve))
}

func TestACallWaitsForAFirstConnect(t *testing.T) {
	type start struct {
		readyWait, deadline time.Duration
		verdict             string
		took                time.Duration
	}
	eachCase(t, plainHTTP, map[string]start{
		"to its end":                {0, time.Minute, "OK", 43 * time.Second},
		"almost up to its deadline": {0, 20 * time.Second, "SERVER_UNAVAILABLE NOT_STARTED", 19500 * time.Millisecond},
		"up to ready_wait":          {3 * time.Second, time.Minute, "SERVER_UNAVAILABLE NOT_STARTED", 3 * time.Second},
	}, func(b *bubble, c start) {
		b.startsIn(43 * time.Second)
		b.reload(ServerConfig{ReadyWait: c.readyWait})
		end := b.launch(c.deadline, Call{Tool: "echo"})()
		b.is("verdict", end.verdict(), c.verdict)
		b.is("wait", end.took, c.took)
		b.is("strikes", b.after(0).Breaker.ConsecutiveFailures, 0)
	})
}

func TestAListingWaitsForAFirstConnect(t *testing.T) {
	type listing struct {
		names    []string
		deadline time.Duration
		tools    int
		took     time.Duration
	}
	eachCase(t, plainHTTP, map[string]listing{
		"of one server":               {[]string{"s"}, 0, 4, 43 * time.Second},
		"of several, with a deadline": {nil, time.Minute, 4, 43 * time.Second},
		"of several, without one":     {nil, 0, 0, 10 * time.Second},
		"with a short deadline":       {[]string{"s"}, 20 * time.Second, 0, 19500 * time.Millisecond},
	}, func(b *bubble, c listing) {
		b.startsIn(43 * time.Second)
		b.Configure(Config{Servers: map[string]ServerConfig{"s": {URL: memURL("s")}, "t": {URL: memURL("s")}}})
		ctx, began := context.Background(), time.Now()
		if c.deadline > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, c.deadline)
			defer cancel()
		}
		listings, err := b.ListTools(ctx, c.names)
		if err != nil {
			b.t.Fatal(err)
		}
		b.is("wait", time.Since(began), c.took)
		b.is("tools", len(listings[0].Tools), c.tools)
		b.is("has a warning", listings[0].Warning != "", c.tools == 0)
	})
}

func TestProgressRestartsTheTimeout(t *testing.T) {
	type limits struct {
		config  ServerConfig
		reports int
		verdict string
		took    time.Duration
		message string
	}
	const timedOut, gap = "TIMEOUT MAY_HAVE_RUN", 70 * time.Second
	eachCase(t, plainHTTP, map[string]limits{
		"by default":          {ServerConfig{}, 20, "OK", 20 * gap, ""},
		"for an hour at most": {ServerConfig{}, 100, timedOut, time.Hour, "max_timeout of 1h"},
		"up to max_timeout":   {ServerConfig{Timeout: 2 * time.Minute, MaxTimeout: 10 * time.Minute}, 20, timedOut, 10 * time.Minute, "max_timeout of 10m"},
		"not a lone timeout":  {ServerConfig{Timeout: 2 * time.Minute}, 20, timedOut, 2 * time.Minute, "within 2m"},
		"not if it is late":   {ServerConfig{Timeout: time.Minute, MaxTimeout: time.Hour}, 20, timedOut, time.Minute, "within 1m"},
		"not a tool's own timeout": {
			ServerConfig{Tools: ToolsConfig{Overrides: map[string]ToolOverride{"work": {Timeout: 2 * time.Minute}}}},
			20, timedOut, 2 * time.Minute, "within 2m",
		},
	}, func(b *bubble, c limits) {
		b.tool("work", func(r *mcptest.Request) {
			for i := range c.reports {
				delayed(gap, func(r *mcptest.Request) {
					r.Notify("notifications/progress", fmt.Sprintf(`{"progress":%d,"progressToken":%s}`, i, r.Param("_meta", "progressToken")))
				})(r)
			}
			r.Text("done")
		})
		b.reload(c.config)
		end := b.ends(c.verdict, Call{Tool: "work"})
		b.is("duration", end.took, c.took)
		b.contains(end.failure.Message, c.message)
	})
}

func TestAQuietResumableStreamIsPolledUntilItAnswers(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		stream := func(r *mcptest.Request, events string) { r.Status(200, events, "Content-Type", "text/event-stream") }
		ready := time.Now().Add(time.Minute)
		b.tool("echo", func(r *mcptest.Request) { stream(r, "id: 1\ndata:\n\n") })
		b.host.On("GET", func(r *mcptest.Request) {
			if time.Now().Before(ready) {
				stream(r, "")
			} else {
				stream(r, `data: {"jsonrpc":"2.0","id":`+string(b.host.Last("tools/call").ID)+`,"result":{}}`+"\n\n")
			}
		})
		b.ends("OK", Call{Tool: "echo"})
		b.is("runs", b.host.Runs("echo"), 1)
		if polls := b.host.Count("GET"); polls > 70 {
			b.t.Errorf("polled %d times in a minute", polls)
		}
	})
}

func TestAServerThatWorksOffABacklogIsNotTakenForHung(t *testing.T) {
	beforeConnect(t, oldSSE, func(b *bubble) {
		b.reload(ServerConfig{})
		var mu sync.Mutex
		free := time.Now()
		// One thread takes the requests in order, pings too, and heeds no cancellation.
		b.host.On("*", func(r *mcptest.Request) {
			if r.ID == nil {
				return
			}
			r.Status(202, "")
			mu.Lock()
			if r.Tool != "" {
				free = free.Add(500 * time.Millisecond)
			}
			turn := time.Until(free)
			mu.Unlock()
			time.Sleep(turn)
			r.Result(`{}`)
		})
		for range 40 {
			b.launch(2100*time.Millisecond, Call{Tool: "echo"})
		}
		status := b.after(time.Minute)
		b.is("lost sessions", len(status.SessionsLost), 0)
		b.is("strikes", status.Breaker.ConsecutiveFailures, 0)
		b.host.On("*", nil)
	})
}

func TestACallerWhoGivesUpOnAReconnectIsNoStrike(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		b.host.On("initialize", func(r *mcptest.Request) { time.Sleep(5 * time.Second); r.Serve() })
		b.is("reconnect", b.Reconnect("s"), nil)
		reason, _ := b.try(time.Second, Call{Tool: "echo"})
		b.is("reason", reason, classify.ServerUnavailable)
		b.is("strikes", b.after(time.Minute).Breaker.ConsecutiveFailures, 0)
	})
}

func TestATimeoutInTheQueueIsBlamedOnWhatTookMostOfIt(t *testing.T) {
	type wait struct {
		behindOthers time.Duration
		verdict      string
	}
	eachCase(t, oldSSE, map[string]wait{
		"other calls": {14 * time.Second, "OVERLOADED NOT_STARTED"},
		"a reconnect": {6 * time.Second, "SERVER_UNAVAILABLE NOT_STARTED"},
	}, func(b *bubble, c wait) {
		b.reload(ServerConfig{MaxInFlight: 1, Timeout: 15 * time.Second, Tools: ToolsConfig{Overrides: map[string]ToolOverride{"hang": {Timeout: time.Hour}}}})
		defer b.launch(time.Minute, Call{Tool: "hang"})()
		b.after(time.Second)
		queued := b.launch(time.Hour, Call{Tool: "echo"})
		b.after(c.behindOthers)
		b.startsIn(20 * time.Second)
		b.is("error", b.Reconnect("s"), nil)
		b.is("verdict", queued().verdict(), c.verdict)
	})
}
