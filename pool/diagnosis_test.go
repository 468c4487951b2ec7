package pool

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

const invalidWithoutID = `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Invalid request"}}`

func TestAnErrorWithoutAnIDEndsTheCallThatGetsNoOtherReply(t *testing.T) {
	beforeConnect(t, oldSSE, func(b *bubble) {
		b.tool("odd", mcptest.Raw(invalidWithoutID))
		b.reload(ServerConfig{})
		alone := b.ends("BAD_RESPONSE MAY_HAVE_RUN", Call{Tool: "odd"})
		b.contains(alone.failure.Message, "-32600", "Invalid request")
		b.is("wait when alone", alone.took, time.Duration(0))

		slow := b.launch(time.Hour, Call{Tool: "slow"})
		b.is("wait beside another", b.ends("BAD_RESPONSE MAY_HAVE_RUN", Call{Tool: "odd"}).took, time.Minute)
		b.is("the other call", slow().verdict(), "OK")
	})
}

func TestAnErrorThatMayBeAboutOurOwnMessageEndsNoCall(t *testing.T) {
	eachCase(t, oldSSE, map[string]string{"cancellation": "notifications/cancelled", "ping": "ping"}, func(b *bubble, method string) {
		b.reload(ServerConfig{})
		b.host.On(method, mcptest.Raw(invalidWithoutID))
		slow := b.launch(time.Hour, Call{Tool: "slow"})
		b.launch(time.Second, Call{Tool: "hang"})()
		b.is("verdict", slow().verdict(), "OK")
		b.is("errors", b.host.Count(method), 1)
	})
}

func TestAStalledHandshakeSaysWhatWasIgnored(t *testing.T) {
	type stall struct{ message, cause string }
	eachCase(t, oldSSE, map[string]stall{
		"text":        {`Log in to go on`, "Log in to go on"},
		"a request":   {`{"jsonrpc":"2.0","id":1,"method":"roots/list"}`, "roots/list"},
		"a wrong id":  {`{"jsonrpc":"2.0","id":0,"result":{}}`, "the id 0"},
		"no id":       {invalidWithoutID, "Invalid request"},
		"a huge line": {strings.Repeat("x", 5000), "max_message_bytes"},
	}, func(b *bubble, c stall) {
		b.host.On("initialize", func(r *mcptest.Request) {
			if r.Session == "" {
				r.Serve()
			} else {
				r.Send(c.message)
			}
		})
		b.reload(ServerConfig{MaxMessageBytes: 4096})
		b.contains(b.launch(5*time.Second, Call{Tool: "echo"})().failure.Message, c.cause)
		b.contains(b.after(time.Minute).LastError, c.cause)
	})
}

func TestACutListOfToolsKeepsSayingSo(t *testing.T) {
	beforeConnect(t, plainHTTP, func(b *bubble) {
		tools := make([]string, 10_001)
		for i := range tools {
			tools[i] = fmt.Sprintf(`{"name":"t%d"}`, i)
		}
		b.tool("t0", mcptest.Echo)
		b.host.On("tools/list", mcptest.Result(`{"tools":[`+strings.Join(tools, ",")+`]}`))
		b.reload(ServerConfig{})
		b.ends("OK", Call{Tool: "t0"})
		const limit = "limit of 10000 tools"
		b.contains(b.after(time.Hour).Warning, limit)
		listings, _ := b.ListTools(context.Background(), nil)
		b.contains(listings[0].Warning, limit)
		b.is("tools", len(listings[0].Tools), 10_000)
		b.contains(b.ends("TOOL_NOT_FOUND NOT_STARTED", Call{Tool: "t10000"}).failure.Message, limit)

		b.host.On("tools/list", nil)
		b.host.Notify("notifications/tools/list_changed", `{}`)
		b.is("warning once the list fits", b.after(time.Minute).Warning, "")
	})
}

func TestConnectsAreCountedByOutcome(t *testing.T) {
	eachCase(t, plainHTTP, map[string]mcptest.Handler{
		"needs_auth":   mcptest.Status(401, ""),
		"rate_limited": mcptest.Status(429, ""),
		"bad_response": mcptest.Status(500, ""),
		"unreachable":  (*mcptest.Request).Drop,
		"timeout":      mcptest.Hang,
	}, func(b *bubble, fail mcptest.Handler) {
		_, outcome, _ := strings.Cut(b.t.Name(), "/")
		b.host.On("*", fail)
		b.reload(ServerConfig{ConnectTimeout: time.Second, Reconnect: ReconnectConfig{ParkAfter: 1}})
		b.is("connects", fmt.Sprint(b.after(5*time.Second).Connects), "map["+outcome+":1]")
	})
}

func TestAsManyErrorsWithoutAnIDAsCallsEndThemAll(t *testing.T) {
	beforeConnect(t, oldSSE, func(b *bubble) {
		b.tool("odd", delayed(time.Second, mcptest.Raw(invalidWithoutID)))
		b.reload(ServerConfig{})
		for _, end := range []func() ended{b.launch(time.Hour, Call{Tool: "odd"}), b.launch(time.Hour, Call{Tool: "odd"})} {
			b.is("verdict", end().verdict(), "BAD_RESPONSE MAY_HAVE_RUN")
			b.is("wait", end().took, time.Second)
		}
	})
}
