package pool

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// bubble is a pool with one server, "s", on a clock that skips ahead.
type bubble struct {
	*Pool
	t    *testing.T
	host *memHost
	// others end the further pools that a test has made.
	others []func()
}

// inBubble runs test once the server has connected. Beside the usual tools it
// has "hang", and "slow", which takes a minute.
func inBubble(t *testing.T, config ServerConfig, test func(b *bubble)) {
	beforeConnect(t, plainHTTP, func(b *bubble) {
		b.reload(config)
		test(b)
	})
}

var (
	plainHTTP     = mcptest.Options{}
	statelessHTTP = mcptest.Options{Stateless: true}
	// oldSSE stands in for stdio too: all of its replies share one stream.
	oldSSE = mcptest.Options{Transport: mcptest.SSE}

	withSessions = map[string]mcptest.Options{"http": plainHTTP, "sse": oldSSE}
	bothEras     = map[string]mcptest.Options{"http": plainHTTP, "http-2026": statelessHTTP}
)

// eachCase runs test for each case, in a bubble of its own that is not yet configured.
func eachCase[C any](t *testing.T, kind mcptest.Options, cases map[string]C, test func(*bubble, C)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { beforeConnect(t, kind, func(b *bubble) { test(b, c) }) })
	}
}

// eachKind is eachCase for kinds of server.
func eachKind(t *testing.T, kinds map[string]mcptest.Options, test func(*bubble)) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) { beforeConnect(t, kind, test) })
	}
}

// beforeConnect is inBubble for a test that calls reload itself.
func beforeConnect(t *testing.T, kind mcptest.Options, test func(b *bubble)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		network := memNet{}
		p, stop := network.newPool()
		defer stop()
		b := &bubble{Pool: p, t: t, host: network.add("s", kind)}
		b.host.Tool(`{"name":"hang"}`, mcptest.Hang)
		b.host.Tool(`{"name":"slow"}`, func(r *mcptest.Request) { time.Sleep(time.Minute); mcptest.Echo(r) })
		defer func() {
			for _, end := range b.others {
				end()
			}
		}()
		test(b)
	})
}

func (b *bubble) reload(config ServerConfig) {
	config.URL = memURL("s")
	b.Configure(Config{Servers: map[string]ServerConfig{"s": config}})
	synctest.Wait()
}

// after lets time pass and things settle, and describes the server.
func (b *bubble) after(wait time.Duration) Status {
	time.Sleep(wait)
	synctest.Wait()
	detail, _ := b.Server("s")
	return detail.Status
}

// try makes a call, and returns the reason for its failure or else its result.
func (b *bubble) try(patience time.Duration, call Call) (classify.Reason, *Result) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	call.Server = "s"
	result, err := b.CallTool(ctx, call)
	if failure, failed := errors.AsType[*Failure](err); failed {
		return failure.Reason, &Result{}
	}
	return "", result
}

// expect makes a call that must end for the given reason, or succeed if that is empty.
func (b *bubble) expect(want classify.Reason, call Call) CallInfo {
	b.t.Helper()
	reason, result := b.try(time.Hour, call)
	b.is("the outcome of "+call.Tool, reason, want)
	return result.Info
}

// ended is all that a caller learns from one call. One of its halves is empty.
type ended struct {
	result  Result
	failure Failure
	took    time.Duration
}

// verdict is the reason and the execution of a failure, or else "OK".
func (e ended) verdict() string {
	if e.failure.Reason == "" {
		return "OK"
	}
	return string(e.failure.Reason) + " " + string(e.failure.Execution)
}

// launch starts a call, and lets it get as far as it can with no time passing.
// The function that it returns waits for the call's end.
func (b *bubble) launch(patience time.Duration, call Call) func() ended {
	done := make(chan ended, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		call.Server = "s"
		began := time.Now()
		result, err := b.CallTool(ctx, call)
		if failure, failed := errors.AsType[*Failure](err); failed {
			done <- ended{failure: *failure, took: time.Since(began)}
		} else {
			done <- ended{result: *result, took: time.Since(began)}
		}
	}()
	synctest.Wait()
	return sync.OnceValue(func() ended { return <-done })
}

// ends makes a call that must end with the given verdict.
func (b *bubble) ends(want string, call Call) ended {
	b.t.Helper()
	end := b.launch(24*time.Hour, call)()
	if end.verdict() != want {
		b.t.Errorf("%s: got %s, want %s: %s", call.Tool, end.verdict(), want, end.failure.Message)
	}
	return end
}

// tool adds a tool that is not safe to repeat.
func (b *bubble) tool(name string, run mcptest.Handler) { b.host.Tool(`{"name":"`+name+`"}`, run) }

func (b *bubble) contains(text string, parts ...string) {
	b.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.t.Errorf("%q lacks %q", text, part)
		}
	}
}

// delayed runs h after a while, unless the request ends first.
func delayed(by time.Duration, h mcptest.Handler) mcptest.Handler {
	return func(r *mcptest.Request) {
		select {
		case <-time.After(by):
			h(r)
		case <-r.Context().Done():
		}
	}
}

// trip opens a breaker whose threshold is 1.
func (b *bubble) trip() {
	b.host.On("tools/call", func(r *mcptest.Request) { r.Status(502, "") })
	b.expect(classify.BadResponse, Call{Tool: "echo"})
	b.host.On("tools/call", nil)
}

func (b *bubble) is(what string, got, want any) {
	b.t.Helper()
	if got != want {
		b.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// about allows for jitter, which takes up to a fifth off a delay.
func (b *bubble) about(what string, got, want time.Duration) {
	b.t.Helper()
	if got > want || got < want*4/5 {
		b.t.Errorf("%s: got %v, want just under %v", what, got, want)
	}
}
