package pool

import (
	"testing"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestRejectionAfterASignOfLifeMayHaveRun(t *testing.T) {
	for name, sign := range map[string]mcptest.Handler{
		"progress": func(r *mcptest.Request) {
			r.Notify("notifications/progress", `{"progress":1,"progressToken":`+string(r.Param("_meta", "progressToken"))+`}`)
		},
		"question": func(r *mcptest.Request) { r.Ask("elicitation/create", `{}`) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, ServerConfig{ClientCapabilities: []string{"elicitation"}}, func(b *bubble) {
				b.host.Tool(`{"name":"echo"}`, func(r *mcptest.Request) {
					sign(r)
					b.host.Forget()
					r.Error(-32000, "Session terminated")
				})
				call := Call{Tool: "echo", AcceptInput: true, Notify: func(Notification) {}}
				reason, result := b.try(time.Hour, call)
				if input := result.InputRequired; input != nil {
					call.Continuation = &Continuation{Token: input.Token, Responses: map[string]string{"1": "{}"}}
					reason, _ = b.try(time.Hour, call)
				}
				b.is("reason", reason, classify.ConnectionLost)
				b.is("runs", b.host.Runs("echo"), 1)
			})
		})
	}
}

func TestWaitingCallObeysTheListThatItIsSentUnder(t *testing.T) {
	inBubble(t, ServerConfig{MaxInFlight: 1}, func(b *bubble) {
		go b.expect("", Call{Tool: "slow"})
		b.after(0)
		go b.expect(classify.ConnectionLost, Call{Tool: "read"})
		b.after(0)
		b.host.Tool(`{"name":"read"}`, (*mcptest.Request).Drop) // It is no longer read-only.
		b.reload(ServerConfig{MaxInFlight: 1, Headers: map[string]string{"Release": "2"}})
		b.after(time.Hour)
		b.is("runs", b.host.Runs("read"), 1)
	})
}

func TestReloadThatCallsAToolUnsafeStopsItsRetry(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		b.host.On("tools/call", func(r *mcptest.Request) { time.Sleep(time.Minute); r.Drop() })
		go b.expect(classify.ConnectionLost, Call{Tool: "read"})
		b.after(0)
		b.reload(ServerConfig{Tools: ToolsConfig{Overrides: map[string]ToolOverride{"read": {Idempotent: new(false)}}}})
		b.after(time.Hour)
		b.is("sends", b.host.Count("tools/call"), 1)
	})
}

func TestReloadAlsoStopsARetryThatWaitsForASession(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		b.host.On("initialize", func(r *mcptest.Request) {
			time.Sleep(time.Second)
			b.Configure(Config{Servers: map[string]ServerConfig{"s": {
				URL: memURL("s"), Tools: ToolsConfig{Overrides: map[string]ToolOverride{"read": {Idempotent: new(false)}}},
			}}})
			r.Serve()
		})
		b.host.On("tools/call", func(r *mcptest.Request) { r.Drop() })
		b.expect(classify.ConnectionLost, Call{Tool: "read"})
		b.is("sends", b.host.Count("tools/call"), 1)
	})
}
