package pool

import (
	"context"
	"testing"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestReloadThatDropsIdleTimeoutStartsTheServer(t *testing.T) {
	inBubble(t, ServerConfig{IdleTimeout: time.Minute}, func(b *bubble) {
		b.is("state", b.after(time.Hour).State, ServerIdle)
		b.reload(ServerConfig{})
		b.is("state after the reload", b.after(0).State, ServerReady)
	})
}

func TestStoppedIsARemovedServersLastEvent(t *testing.T) {
	inBubble(t, ServerConfig{BreakerThreshold: 1}, func(b *bubble) {
		go b.expect("", Call{Tool: "slow"}) // Its answer ends the drain, and then closes the breaker.
		b.after(0)
		b.trip()
		watcher, _ := b.Watch("", nil)
		b.Configure(Config{})
		b.after(time.Hour)
		b.Shutdown(context.Background())
		var last Update
		for update, err := watcher.Next(b.t.Context()); err == nil; update, err = watcher.Next(b.t.Context()) {
			last = update
		}
		if change := last.Event.State; change == nil || change.Current != ServerStopped {
			b.t.Errorf("the last event is %+v", *last.Event)
		}
	})
}

func TestFailureFromBeforeARestartIsNoStrike(t *testing.T) {
	inBubble(t, ServerConfig{BreakerThreshold: 1}, func(b *bubble) {
		b.host.On("tools/call", func(*mcptest.Request) { b.host.Down() })
		go b.expect(classify.ConnectionLost, Call{Tool: "read"}) // Its retry waits for a session.
		b.after(time.Second)
		b.reload(ServerConfig{BreakerThreshold: 1, Disabled: true})
		b.is("breaker", b.after(0).Breaker, BreakerStatus{State: BreakerClosed, Threshold: 1})
	})
}
