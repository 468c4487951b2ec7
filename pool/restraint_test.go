package pool

import (
	"context"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// These tests show that something does not happen, however long one waits.

func TestAnnouncingAChangeAfterEveryListCausesNoStorm(t *testing.T) {
	eachKind(t, withSessions, func(b *bubble) {
		announce := func() { b.host.Notify("notifications/tools/list_changed", `{}`) }
		b.reload(ServerConfig{})
		b.host.On("tools/list", func(r *mcptest.Request) { announce(); r.Serve() })
		announce()
		b.after(time.Minute)
		b.is("lists, at 0, 1, 3, 7, 15 and 31 s", b.host.Count("tools/list"), 6)
		detail, _ := b.Server("s")
		changes := 0
		for _, event := range detail.RecentEvents {
			if event.Catalog != nil {
				changes++
			}
		}
		b.is("catalog events", changes, 1)
	})
}

func TestAListIsKeptForItsLifetimeAndNoLonger(t *testing.T) {
	beforeConnect(t, statelessHTTP, func(b *bubble) {
		listed := func() int {
			listings, _ := b.ListTools(context.Background(), nil)
			return len(listings[0].Tools)
		}
		b.reload(ServerConfig{})
		b.after(time.Minute)
		lists := b.host.Count("tools/list")
		b.tool("new", mcptest.Echo)
		b.after(58 * time.Minute)
		b.is("tools within the hour", listed(), 4)
		b.after(time.Hour)
		b.is("lists while nobody asks", b.host.Count("tools/list"), lists)
		b.is("tools after it", listed(), 5)
	})
}

func TestRetryAfterOnAHandshakePacesTheReconnect(t *testing.T) {
	beforeConnect(t, plainHTTP, func(b *bubble) {
		b.host.On("*", mcptest.Status(429, "", "Retry-After", "50"))
		b.reload(ServerConfig{})
		b.is("state", b.after(49*time.Second).State, ServerReconnecting)
		b.ends("RATE_LIMITED NOT_STARTED", Call{Tool: "echo"})
		b.is("requests", b.host.Count("*"), 1)
		b.is("strikes", b.after(time.Second).Breaker.ConsecutiveFailures, 0)
		b.is("requests after the pause", b.host.Count("*"), 2)
	})
}

func TestARepeatWaitsForTheKeyedCallThatIsRunning(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		call := Call{Tool: "slow", IdempotencyKey: "k"}
		b.launch(time.Second, call)()
		repeat := b.ends("OK", call)
		b.is("wait", repeat.took, 59*time.Second)
		b.is("replayed", repeat.result.Info.Replayed, true)
		b.is("runs", b.host.Runs("slow"), 1)
	})
}

func TestARejectedCallIsNotSentUntilThereIsANewSession(t *testing.T) {
	eachKind(t, withSessions, func(b *bubble) {
		b.reload(ServerConfig{})
		b.ends("OK", Call{Tool: "read"})
		b.startsIn(5 * time.Second)
		b.host.Forget()
		b.is("wait", b.ends("OK", Call{Tool: "echo"}).took, 5*time.Second)
		b.is("sends", b.host.Count("tools/call"), 3)
	})
}

func TestACallThatEverySessionRejectsLeavesNoLoopBehind(t *testing.T) {
	eachKind(t, withSessions, func(b *bubble) {
		b.reload(ServerConfig{})
		b.host.On("tools/call", mcptest.Status(404, ""))
		b.ends("SERVER_UNAVAILABLE NOT_STARTED", Call{Tool: "read"})
		b.after(time.Hour)
		b.is("sends", b.host.Count("tools/call"), 2)
		b.is("handshakes", b.host.Handshakes(), 3)
	})
}

func TestUseDuringASlowHandshakeStartsNoOther(t *testing.T) {
	inBubble(t, ServerConfig{Reconnect: ReconnectConfig{Backoff: time.Hour, MaxBackoff: time.Hour}}, func(b *bubble) {
		b.host.Down()
		b.after(time.Second)
		b.startsIn(5 * time.Second)
		b.host.Up()
		for range 4 {
			_, _ = b.ListTools(context.Background(), nil)
			b.launch(time.Hour, Call{Tool: "echo"})
			b.after(time.Second)
		}
		b.is("sessions", len(b.after(time.Minute).Sessions), 1)
		b.is("handshakes", b.host.Handshakes(), 2)
		b.is("runs", b.host.Runs("echo"), 4)
	})
}

func TestALazyServerIsLeftAloneUntilItIsUsed(t *testing.T) {
	inBubble(t, ServerConfig{Lazy: true}, func(b *bubble) {
		b.is("state", b.after(time.Hour).State, ServerIdle)
		b.is("dials", len(b.host.takeDials()), 0)
	})
}

func TestAFullSessionIsNoOutage(t *testing.T) {
	inBubble(t, ServerConfig{MaxInFlight: 1, ReadyWait: time.Second}, func(b *bubble) {
		first := b.launch(time.Hour, Call{Tool: "slow"})
		b.is("wait", b.ends("OK", Call{Tool: "echo"}).took, time.Minute)
		b.is("the first call", first().verdict(), "OK")
	})
}

func TestKeepaliveSurvivesAPingThatIsNeverAnswered(t *testing.T) {
	eachKind(t, withSessions, func(b *bubble) {
		b.host.On("ping", mcptest.Hang)
		b.reload(ServerConfig{})
		b.is("strikes", b.after(10*time.Minute).Breaker.ConsecutiveFailures, 0)
		b.is("pings", b.host.Count("ping"), 3)
		b.is("generation", b.ends("OK", Call{Tool: "echo"}).result.Info.Generation, uint64(1))
	})
}
