package mcptest

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const (
	statelessVersion = "2026-07-28"
	serverInfo       = `{"name":"mcptest","version":"1.0.0"}`
	description      = `"capabilities":{"tools":{"listChanged":true},"resources":{},"prompts":{},"logging":{}},"instructions":"A fake server."`
)

// dispatch counts a message and runs its handler.
func (s *Server) dispatch(r *Request) {
	defer r.cancel()
	if r.isCall() {
		defer r.session.calls.Delete(string(r.ID))
	}
	s.mu.Lock()
	for _, method := range []string{r.Method, "*"} {
		s.counts[method]++
		s.last[method] = r
	}
	handler := s.hooks[r.Method]
	if handler == nil {
		handler = s.hooks["*"]
	}
	s.mu.Unlock()
	if handler == nil {
		handler = (*Request).Serve
	}
	handler(r)
}

// Serve does what a correct server does with the message.
func (r *Request) Serve() {
	if r.HTTP != nil && !r.admitHTTP() {
		return
	}
	switch {
	case r.Method == "":
		if answer, ok := r.session.asks.LoadAndDelete(string(r.ID)); ok {
			answer.(chan []byte) <- r.body
		}
	case r.Method == "notifications/cancelled":
		if cancel, ok := r.session.calls.Load(string(r.Param("requestId"))); ok {
			cancel.(context.CancelFunc)()
		}
	case r.ID == nil, r.serveSubscription():
	case r.server.opts.Stateless:
		r.serveStateless()
	default:
		r.serveStateful()
	}
}

func (r *Request) serveStateful() {
	switch {
	case r.Method == "initialize":
		r.initialize()
	case r.Method == "ping", r.Method == "logging/setLevel":
		r.Result(`{}`)
	case r.Process != nil && r.Method != "server/discover" && r.server.session(r.Session) == nil:
		if r.session.ctx.Err() == nil { // A child that is going down has no last words.
			r.Error(-32600, "Server not initialized")
		}
	default:
		r.serveFeature()
	}
}

func (r *Request) initialize() {
	s := r.server
	version := min(r.text("protocolVersion"), "2025-11-25")
	switch s.opts.Transport {
	case SSE:
		version = "2024-11-05"
	case Stdio:
		s.remember(r.session)
		s.running.Go(func() { s.listen(r.session.ctx, r) })
	case HTTP, HTTPStream:
		n := s.newSession(locked(s, func() context.Context { return s.life }), nil)
		s.remember(n)
		r.exchange.w.Header().Set(sessionHeader, n.id)
	}
	s.countHandshake()
	r.Result(`{"protocolVersion":` + quote(version) + `,"serverInfo":` + serverInfo + `,` + s.withSubscriptions(s.description()) + `}`)
}

func (s *Server) countHandshake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handshakes++
}

func (r *Request) serveStateless() {
	switch {
	case r.text("_meta", "io.modelcontextprotocol/protocolVersion") != statelessVersion:
		r.refuse(http.StatusBadRequest, -32022, "Unsupported protocol version; this server speaks "+statelessVersion)
	case r.HTTP != nil && (r.HTTP.Header.Get("Mcp-Method") != r.Method || r.HTTP.Header.Get("Mcp-Protocol-Version") != statelessVersion):
		r.refuse(http.StatusBadRequest, -32020, "Header mismatch")
	case r.HTTP != nil && r.Tool != "" && r.server.opts.Tasks != NoTasks && r.HTTP.Header.Get("Mcp-Name") != r.Tool:
		r.refuse(http.StatusBadRequest, -32020, "Header mismatch")
	case r.Method == "server/discover":
		r.server.countHandshake()
		r.cacheable(`"supportedVersions":["` + statelessVersion + `"],"_meta":{"io.modelcontextprotocol/serverInfo":` + serverInfo + `},` + r.server.withSubscriptions(r.server.description()))
	case r.Method == "subscriptions/listen":
		r.server.listenAfter(r.ctx, r, func() {
			r.Notify("notifications/subscriptions/acknowledged", r.subscribed(`{"notifications":{"toolsListChanged":true}}`))
		})
	default:
		r.serveFeature()
	}
}

// serveFeature serves the methods that both eras have. There is one resource,
// one template and one prompt, and any URI or prompt name reads as itself.
func (r *Request) serveFeature() {
	switch r.Method {
	case "tools/list":
		r.cacheable(`"tools":[` + r.ownTool() + r.server.definitions() + `]`)
	case "tools/call":
		r.runTool()
	case "tasks/get", "tasks/result", "tasks/update", "tasks/cancel":
		r.serveTask()
	case "resources/list":
		r.cacheable(`"resources":[{"uri":"test://note","name":"note"}]`)
	case "resources/templates/list":
		r.cacheable(`"resourceTemplates":[{"uriTemplate":"test://{name}","name":"any"}]`)
	case "resources/read":
		r.cacheable(`"contents":[{"uri":` + quote(r.text("uri")) + `,"text":` + quote(r.text("uri")) + `}]`)
	case "prompts/list":
		r.cacheable(`"prompts":[{"name":"greet"}]`)
	case "prompts/get":
		r.Result(`{"messages":[{"role":"user","content":{"type":"text","text":` + quote(r.text("name")) + `}}]}`)
	default:
		r.refuse(http.StatusNotFound, -32601, "Method not found")
	}
}

// ListAlso adds the entry that own returns, if any, to the tools that a request lists.
func (s *Server) ListAlso(own func(*Request) string) { s.own.Store(&own) }

func (r *Request) ownTool() string {
	if own := r.server.own.Load(); own != nil {
		if entry := (*own)(r); entry != "" {
			return entry + ","
		}
	}
	return ""
}

func (r *Request) runTool() {
	s := r.server
	s.mu.Lock()
	t, ok := s.tools[r.Tool]
	if ok {
		s.runs[r.Tool]++
	}
	s.mu.Unlock()
	if !ok {
		r.Error(-32602, "Unknown tool: "+r.Tool)
		return
	}
	t.run(r)
}

func (s *Server) definitions() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []string
	for _, name := range slices.Sorted(maps.Keys(s.tools)) {
		list = append(list, s.tools[name].definition)
	}
	return strings.Join(list, ",")
}

func (r *Request) cacheable(members string) {
	if r.server.opts.Stateless {
		members += fmt.Sprintf(`,"ttlMs":%d,"cacheScope":"private"`, locked(r.server, func() int64 { return r.server.listTTL.Milliseconds() }))
	}
	r.Result("{" + members + "}")
}

// refuse sends an error, which 2026-07-28 gives an HTTP status too.
func (r *Request) refuse(status, code int, message string) {
	if r.server.opts.Stateless && r.HTTP != nil {
		r.Status(status, r.errorJSON(code, message))
		return
	}
	r.Error(code, message)
}
