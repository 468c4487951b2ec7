package mcptest

import (
	"strings"
	"sync/atomic"
)

// Status is a handler that calls [Request.Status].
func Status(status int, body string, header ...string) Handler {
	return func(r *Request) { r.Status(status, body, header...) }
}

// Error is a handler that calls [Request.Error].
func Error(code int, message string) Handler {
	return func(r *Request) { r.Error(code, message) }
}

// ErrorWithStatus answers with an error that has the request's id, under an HTTP status.
func ErrorWithStatus(status, code int, message string) Handler {
	return func(r *Request) { r.Status(status, r.errorJSON(code, message)) }
}

// Result is a handler that calls [Request.Result].
func Result(result string) Handler { return func(r *Request) { r.Result(result) } }

// Raw replies with any text, in which $ID stands for the request's id.
func Raw(text string) Handler {
	return func(r *Request) { r.Reply(strings.NewReader(strings.ReplaceAll(text, "$ID", string(r.ID)))) }
}

// InTurn gives each request to the next handler, and all the rest to the last.
func InTurn(handlers ...Handler) Handler {
	var n atomic.Int64
	return func(r *Request) { handlers[min(int(n.Add(1)), len(handlers))-1](r) }
}
