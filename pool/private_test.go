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
