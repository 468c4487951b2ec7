package pool

import (
	"testing"
	"time"
)

func TestAPrivateSessionOutlivesAnOutageOfTheNetwork(t *testing.T) {
	inBubble(t, ServerConfig{KeepaliveInterval: time.Second}, func(b *bubble) {
		before := b.expect("", Call{Tool: "echo", SessionKey: "a"})
		b.host.Unplug()
		b.after(5 * time.Second)
		b.host.Up()
		b.is("its generation", b.expect("", Call{Tool: "echo", SessionKey: "a"}).Generation, before.Generation)
	})
}

func TestAWaitForAnEvictedSessionIsNoOutage(t *testing.T) {
	inBubble(t, ServerConfig{MaxKeyedSessions: 2}, func(b *bubble) {
		for _, key := range []string{"1", "2"} {
			defer b.launch(20*time.Second, Call{Caller: "a", Tool: "hang", SessionKey: key})()
		}
		end := b.launch(time.Second, Call{Caller: "b", Tool: "echo", SessionKey: "1"})()
		b.is("verdict", end.verdict(), "OVERLOADED NOT_STARTED")
		b.contains(end.failure.Message, "max_keyed_sessions")
	})
}
