package pool

import (
	"strconv"
	"testing"
	"time"

	"github.com/toolpool/toolpool/classify"
)

func TestTheQueueTakesCallersInTurn(t *testing.T) {
	inBubble(t, ServerConfig{MaxInFlight: 1, Timeout: time.Hour}, func(b *bubble) {
		for range 20 {
			go b.expect("", Call{Caller: "greedy", Tool: "slow"})
		}
		b.after(0)
		b.is("the quiet caller's wait", b.expect("", Call{Caller: "quiet", Tool: "echo"}).Queued, 2*time.Minute)
		b.after(time.Hour)
	})
}

func TestAFullQueueRefusesTheCallerWhoHoldsMost(t *testing.T) {
	inBubble(t, ServerConfig{MaxInFlight: 1, MaxQueue: 3}, func(b *bubble) {
		for _, want := range []classify.Reason{"", "", "", classify.Overloaded} {
			go b.expect(want, Call{Caller: "greedy", Tool: "slow"})
			b.after(0)
		}
		b.expect(classify.Overloaded, Call{Caller: "greedy", Tool: "echo"})
		b.expect("", Call{Caller: "quiet", Tool: "echo"})
		b.after(time.Hour)
		b.is("runs", b.host.Runs("slow"), 3)
	})
}

func TestOneCallerCannotKeepEveryPrivateSession(t *testing.T) {
	inBubble(t, ServerConfig{MaxKeyedSessions: 4}, func(b *bubble) {
		use := func(want classify.Reason, caller string, key int) {
			b.t.Helper()
			b.expect(want, Call{Caller: caller, Tool: "echo", SessionKey: strconv.Itoa(key)})
			b.after(time.Second)
		}
		for key := range 4 {
			use("", "greedy", key)
		}
		use(classify.Overloaded, "greedy", 4)
		use("", "quiet", 0)
		use("", "quiet", 1)
		use(classify.Overloaded, "quiet", 2)
		for key, want := range []classify.Reason{classify.SessionLost, classify.SessionLost, "", ""} {
			use(want, "greedy", key)
		}
		b.is("private sessions", b.after(0).PrivateSessions, 4)
	})
}

func TestAReleasedSessionCountsUntilItsCallsHaveEnded(t *testing.T) {
	inBubble(t, ServerConfig{MaxKeyedSessions: 1}, func(b *bubble) {
		go b.expect("", Call{Tool: "slow", SessionKey: "a"})
		b.after(0)
		b.is("release", b.ReleaseSession("", "s", "a"), nil)
		b.expect(classify.Overloaded, Call{Tool: "echo", SessionKey: "b"})
		b.after(time.Minute)
		b.expect("", Call{Tool: "echo", SessionKey: "b"})
	})
}

func TestNoRunningCallIsEndedForTooManyDrainingSessions(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		for range 70 {
			go b.expect("", Call{Tool: "slow"})
			b.after(0)
			b.is("reconnect", b.Reconnect("s"), nil)
		}
		b.is("sessions", len(b.after(0).Sessions), 71)
		b.is("sessions afterwards", len(b.after(time.Minute).Sessions), 1)
	})
}
