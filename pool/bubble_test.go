package pool

import (
	"context"
	"errors"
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
}

// inBubble runs test once the server has connected. Beside the usual tools it
// has "hang", and "slow", which takes a minute.
func inBubble(t *testing.T, config ServerConfig, test func(b *bubble)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		network := memNet{}
		p, stop := network.newPool()
		defer stop()
		b := &bubble{Pool: p, t: t, host: network.add("s", mcptest.Options{})}
		b.host.Tool(`{"name":"hang"}`, mcptest.Hang)
		b.host.Tool(`{"name":"slow"}`, func(r *mcptest.Request) { time.Sleep(time.Minute); mcptest.Echo(r) })
		b.reload(config)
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
