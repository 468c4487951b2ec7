package upstream

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/budget"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

// A child cannot run under synctest, so this test lets real timers fire.
func TestAChildIsNotBlamedWhileItsResultWaitsForRoom(t *testing.T) {
	child, room := mcptest.Start(t, mcptest.Options{Transport: mcptest.Stdio}), budget.New(1<<20)
	child.Tool(`{"name":"large"}`, func(r *mcptest.Request) { r.Text(strings.Repeat("x", 2<<20)) })
	dialer, err := NewDialer(Config{Command: child.Command, Args: child.Args}, Host{Budget: room, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	dialer.SetMessageLimit(4 << 20)
	session, failed := dialer.Dial(t.Context(), Hooks{ToolsChanged: func() {}, MayBeGone: func() {}, Ignored: func(string) {}}, false)
	if failed != nil {
		t.Fatal(failed.Summary())
	}
	defer session.Close()
	call := func(tool string, timeout time.Duration) <-chan classify.End {
		end := make(chan classify.End, 1)
		go func() {
			end <- session.Send(t.Context(), &Request{Method: "tools/call", Params: []byte(`"name":"` + tool + `"`), Timeout: timeout}).End
		}()
		return end
	}
	full := room.NewHold()
	full.AwaitResult(nil, int(room.Size()))
	large := call("large", wait.Patience)
	wait.Until(t, "the result waits", func() bool { return room.Usage().Waiting == 1 })

	const timeout = 10 * time.Millisecond
	small, probed := call("echo", timeout), make(chan Health, 1)
	go func() {
		health, _ := session.Probe(t.Context(), timeout)
		probed <- health
	}()
	if wait.Within(30*timeout, func() bool { return len(small)+len(probed) > 0 }) {
		t.Error("a call or a probe ended while toolpool was not reading")
	}
	full.Release()
	if end := <-large; end != classify.Result {
		t.Errorf("a result that is larger than the budget ended as %v", end)
	}
	<-small
	<-probed
	wait.Until(t, "the budget is empty", func() bool { return room.Usage().Results == 0 })
}
