package faulttest

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestTheTransportAndTheEraAreDetected(t *testing.T) {
	want := map[mcptest.Options]string{
		plainHTTP: "http 2025-11-25", streamHTTP: "http 2025-11-25", oldSSE: "sse 2024-11-05", stdio: "stdio 2025-11-25",
		statelessHTTP: "http 2026-07-28", statelessStdio: "stdio 2026-07-28",
	}
	each(t, everyKind, func(r *rig) {
		r.start()
		s := r.status()
		r.equal("transport and revision", s.GetTransport()+" "+s.GetSessions()[0].GetProtocolVersion(), want[r.kind])
		r.equal("the server's own words", []string{s.GetServerName(), s.GetServerVersion(), s.GetInstructions()}, "[mcptest 1.0.0 A fake server.]")
		r.unharmed()
	})
}

func TestAPinnedRevisionIsUsedWithNoProbe(t *testing.T) {
	each(t, httpAndStdio, func(r *rig) {
		r.config.Protocol = "2025-03-26"
		r.start()
		r.equal("revision", r.status().GetSessions()[0].GetProtocolVersion(), "2025-03-26")
		r.equal("probes", r.fake.Count("server/discover"), 0)
	})
}

func TestOneFailedProbeDoesNotDowngradeTheEra(t *testing.T) {
	r := newRig(t, statelessHTTP)
	r.fake.On("server/discover", inTurn(httpStatus(503, ""), serve))
	r.start()
	r.equal("older handshakes", r.fake.Count("initialize"), 0)
}

func TestARefusedOptionalGETHarmsNothing(t *testing.T) {
	table(t, kinds{"http": plainHTTP}, map[string]mcptest.Handler{
		"400":  httpStatus(400, "No valid session ID"),
		"404":  httpStatus(404, ""),
		"405":  httpStatus(405, ""),
		"JSON": httpStatus(200, `{"status":"ok"}`),
	}, func(r *rig, get mcptest.Handler) {
		r.fake.On("GET", get)
		r.start()
		r.untilCount("GET", 1)
		time.Sleep(1500 * time.Millisecond)
		r.unharmed()
		r.equal("GETs", r.fake.Count("GET"), 1)
	})
}

func TestALostSSEStreamIsALostSession(t *testing.T) {
	r := newRig(t, oldSSE)
	r.start()
	r.fake.Last("GET").Drop()
	r.await("session READY 2")
	r.equal("handshakes", r.fake.Handshakes(), 2)
	r.call(answered, "echo")
}

func TestAServersPingIsAnswered(t *testing.T) {
	each(t, stateful, func(r *rig) {
		r.tool("ping", func(q *mcptest.Request) {
			result, _ := q.Ask("ping", `{}`)
			q.Text(string(result))
		})
		r.start()
		r.equal("the answer", r.call(answered, "ping").text(), "{}")
	})
}

func TestARedirectToAnotherOriginIsNotFollowed(t *testing.T) {
	table(t, overHTTP, map[string]int{"302": 302, "307": 307}, func(r *rig, status int) {
		elsewhere := mcptest.Start(r, r.kind)
		r.config.Headers = map[string]string{"X-Api-Key": "for-this-origin-only"}
		r.start()
		r.fake.On("*", httpStatus(status, "", "Location", elsewhere.URL))
		r.call(badResponse, "echo")
		r.reconnect()
		r.await("session CLOSED 2")
		r.equal("requests to the other origin", elsewhere.Count("*"), 0)
	})
}

// FastMCP sends /mcp on to /mcp/.
func TestARedirectWithinTheOriginIsFollowedByTheHandshakeAlone(t *testing.T) {
	each(t, overHTTP, func(r *rig) {
		r.fake.On("*", func(q *mcptest.Request) {
			if q.HTTP.URL.Path == "/mcp" {
				q.Status(307, "", "Location", "/mcp/")
			} else {
				q.Serve()
			}
		})
		r.start()
		r.call(answered, "echo")
		r.fake.On("tools/call", httpStatus(307, "", "Location", "/mcp/again"))
		r.call(badResponse, "echo")
		r.equal("sends", r.fake.Count("tools/call"), 2)
	})
}

func TestAnSSEEndpointOnAnotherOriginIsNotUsed(t *testing.T) {
	r := newRig(t, oldSSE)
	elsewhere := mcptest.Start(r, oldSSE)
	r.config.Transport, r.config.ConnectTimeout = "sse", short
	r.fake.On("GET", httpStatus(200, "event: endpoint\ndata: "+elsewhere.URL+"\n\n", "Content-Type", "text/event-stream"))
	r.configure()
	r.await("session CLOSED 1")
	r.equal("requests to the other origin", elsewhere.Count("*"), 0)
}

func TestConfiguredHeadersAreOnEveryRequest(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.config.Headers = map[string]string{"X-Team": "blue"}
	r.start()
	r.call(answered, "echo")
	r.untilCount("GET", 1)
	r.shutdown(patience)
	for _, method := range []string{"initialize", "notifications/initialized", "GET", "tools/call", "DELETE"} {
		r.untilCount(method, 1)
		r.equal("header on "+method, r.fake.Last(method).HTTP.Header.Get("X-Team"), "blue")
	}
}

func TestMarkedArgumentsAreMirroredInHeaders(t *testing.T) {
	r := newRig(t, statelessHTTP)
	r.fake.Tool(`{"name":"sql","inputSchema":{"type":"object","properties":{`+
		`"region":{"type":"string","x-mcp-header":"Region"},"shard":{"type":"integer","x-mcp-header":"Shard"},`+
		`"note":{"type":"string","x-mcp-header":"Note"},"unset":{"type":"string","x-mcp-header":"Unset"}}}}`, mcptest.Echo)
	r.fake.Tool(`{"name":"bad","inputSchema":{"type":"object","properties":{"a":{"type":"string","x-mcp-header":"no spaces"}}}}`, mcptest.Echo)
	r.start()
	r.equal("tools", r.toolNames(), "echo read sql")
	r.send(answered, &request{Tool: "sql", Args: args(`{"region":"west","shard":42,"note":"line1\nline2"}`)})
	for name, want := range map[string]string{
		"Mcp-Name": "[sql]", "Mcp-Param-Region": "[west]", "Mcp-Param-Shard": "[42]",
		"Mcp-Param-Note": "[=?base64?bGluZTEKbGluZTI=?=]", "Mcp-Param-Unset": "[]",
	} {
		r.equal(name, r.fake.Last("tools/call").HTTP.Header.Values(name), want)
	}
}

func TestAStreamThatEndsEarlyIsResumed(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.tool("pay", func(call *mcptest.Request) {
		r.fake.On("GET", func(q *mcptest.Request) {
			if q.HTTP.Header.Get("Last-Event-ID") == "7" {
				q.Send(`{"jsonrpc":"2.0","id":` + string(call.ID) + `,"result":{"content":[{"type":"text","text":"paid"}]}}`)
			} else {
				q.Serve()
			}
		})
		call.Status(200, "id: 7\nretry: 10\ndata: \n\n", "Content-Type", "text/event-stream")
	})
	r.start()
	r.equal("text", r.call(answered, "pay").text(), "paid")
	r.equal("runs", r.fake.Runs("pay"), 1)
}

func TestAServerThatComesBackInAnotherDialectIsFoundAgain(t *testing.T) {
	table(t, overHTTP, overHTTP, func(r *rig, next mcptest.Options) {
		successor := mcptest.New(next)
		var replaced atomic.Bool
		front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if replaced.Load() {
				successor.ServeHTTP(w, req)
			} else {
				r.fake.ServeHTTP(w, req)
			}
		}))
		defer front.Close()
		defer successor.Close()
		defer r.fake.Down()
		r.config.URL, r.config.BreakerCooldown = front.URL, short
		r.start()
		replaced.Store(true)
		r.fake.Down()
		r.until("a call works", func() bool { return r.try(r.ctx(), &request{}).verdict == answered })
		r.equal("runs", successor.Runs("echo"), 1)
	})
}
