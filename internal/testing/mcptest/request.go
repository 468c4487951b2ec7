package mcptest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Request is one message from a client, and the means to answer it.
type Request struct {
	// ID is nil in a notification.
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	// Tool and Arguments are from the params of a "tools/call".
	Tool      string
	Arguments json.RawMessage
	// Session names the session or child process, if there is one.
	Session string
	// HTTP is nil on stdio, and Process on every other transport.
	HTTP    *http.Request
	Process *Process

	server  *Server
	session *session
	wire    wire
	// exchange is the HTTP response. On Streamable HTTP it is the wire too.
	exchange *exchange
	body     []byte
	ctx      context.Context
	cancel   context.CancelFunc
}

// wire carries messages to a client.
type wire interface {
	send(message io.Reader, last bool)
	drop()
}

// newRequest parses a message and makes it cancellable. Text that is not JSON
// becomes a message without a method.
func (s *Server) newRequest(n *session, w wire, body []byte) *Request {
	var message struct {
		ID, Params json.RawMessage
		Method     string
	}
	_ = json.Unmarshal(body, &message)
	r := &Request{ID: message.ID, Method: message.Method, Params: message.Params, server: s, session: n, wire: w, body: body}
	if r.Method == "tools/call" {
		r.Tool, r.Arguments = r.text("name"), r.Param("arguments")
	}
	r.ctx, r.cancel = context.WithCancel(n.ctx)
	if r.isCall() {
		n.calls.Store(string(r.ID), r.cancel)
	}
	return r
}

func (r *Request) isCall() bool { return r.ID != nil && r.Method != "" }

// Context ends when the client cancels the request in the way that its era and
// transport prescribe, when the session ends, and when the server goes down.
func (r *Request) Context() context.Context { return r.ctx }

// Param returns the JSON at a path in Params, or nil.
func (r *Request) Param(path ...string) json.RawMessage {
	value := r.Params
	for _, name := range path {
		var object map[string]json.RawMessage
		_ = json.Unmarshal(value, &object)
		value = object[name]
	}
	return value
}

func (r *Request) text(path ...string) (s string) {
	_ = json.Unmarshal(r.Param(path...), &s)
	return s
}

// Result answers with a JSON object. A stateless server adds "resultType".
func (r *Request) Result(result string) {
	if r.server.opts.Stateless && !strings.Contains(result, `"resultType"`) {
		result = withMember(result, `"resultType":"complete"`)
	}
	r.Reply(strings.NewReader(`{"jsonrpc":"2.0","id":` + string(r.ID) + `,"result":` + result + `}`))
}

// Text answers a tool call with one text block.
func (r *Request) Text(text string) {
	r.Result(`{"content":[{"type":"text","text":` + quote(text) + `}]}`)
}

// ToolError answers a tool call with one text block and isError.
func (r *Request) ToolError(text string) {
	r.Result(`{"content":[{"type":"text","text":` + quote(text) + `}],"isError":true}`)
}

// Error answers with a JSON-RPC error.
func (r *Request) Error(code int, message string) {
	r.Reply(strings.NewReader(r.errorJSON(code, message)))
}

func (r *Request) errorJSON(code int, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%s}}`, cmp.Or(string(r.ID), "null"), code, quote(message))
}

// Reply sends any bytes, however many, in the place of the answer.
func (r *Request) Reply(message io.Reader) { r.wire.send(message, true) }

// Send sends any text as a message ahead of the answer.
func (r *Request) Send(message string) { r.wire.send(strings.NewReader(message), false) }

// Notify sends a notification ahead of the answer.
func (r *Request) Notify(method, params string) {
	r.Send(`{"jsonrpc":"2.0","method":` + quote(method) + `,"params":` + params + `}`)
}

// Ask sends a request to the client, as servers did before 2026-07-28. It
// returns the result or the error object, or neither if r ends first.
func (r *Request) Ask(method, params string) (result, failure json.RawMessage) {
	id := quote("ask-" + nextID())
	answer := make(chan []byte, 1)
	r.session.asks.Store(id, answer)
	defer r.session.asks.Delete(id)
	r.Send(`{"jsonrpc":"2.0","id":` + id + `,"method":` + quote(method) + `,"params":` + params + `}`)
	var response struct{ Result, Error json.RawMessage }
	select {
	case body := <-answer:
		_ = json.Unmarshal(body, &response)
	case <-r.ctx.Done():
	}
	return response.Result, response.Error
}

// Status answers the HTTP request with a status, a body and pairs of header
// name and value. On SSE it is too late for that once a tool has started.
func (r *Request) Status(status int, body string, header ...string) {
	if r.exchange == nil {
		panic("mcptest: stdio has no HTTP status")
	}
	r.exchange.respond(status, body, header...)
}

// EndLinesWith makes the answer an event stream whose lines end in newline. On
// SSE that holds for the rest of the session's stream.
func (r *Request) EndLinesWith(newline string) {
	x := r.exchange
	if stream, ok := r.wire.(standing); ok {
		x = stream.exchange
	}
	x.write(false, func() { x.alwaysStream, x.newline = true, newline })
}

// SetHeader adds a header to the HTTP response, which must not have begun.
func (r *Request) SetHeader(name, value string) {
	r.exchange.write(false, func() { r.exchange.w.Header().Set(name, value) })
}

// GoAway retires the connection once the response begins. On HTTP/2 the server
// sends GOAWAY, and ignores the streams that cross it.
func (r *Request) GoAway() { r.SetHeader("Connection", "close") }

// Drop breaks what would have carried the answer: the connection, the SSE
// stream, or the child, which exits with code 3.
func (r *Request) Drop() { r.wire.drop() }

// subscribed tags params as belonging to r, a "subscriptions/listen".
func (r *Request) subscribed(params string) string {
	return withMember(params, `"_meta":{"io.modelcontextprotocol/subscriptionId":`+string(r.ID)+`}`)
}

func withMember(object, member string) string {
	if object == "{}" {
		return "{" + member + "}"
	}
	return "{" + member + "," + strings.TrimPrefix(object, "{")
}

func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}
