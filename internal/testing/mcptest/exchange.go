package mcptest

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
)

// exchange is one HTTP response. Whatever is written after its end is ignored.
type exchange struct {
	w            http.ResponseWriter
	life         context.Context
	alwaysStream bool
	done         chan struct{}

	mu                        sync.Mutex
	streaming, ended, dropped bool
	// newline ends the lines of an event, if it is not "\n".
	newline string
}

func (x *exchange) send(message io.Reader, last bool) {
	x.write(last, func() {
		if !last || x.streaming || x.alwaysStream {
			x.writeEvent("message", message)
			return
		}
		x.w.Header().Set("Content-Type", "application/json")
		_, _ = io.Copy(x.w, message)
	})
}

// open starts an event stream.
func (x *exchange) open() { x.write(false, func() { x.writeEvent("", nil) }) }

func (x *exchange) endpoint(url string) {
	x.write(false, func() { x.writeEvent("endpoint", strings.NewReader(url)) })
}

func (x *exchange) respond(status int, body string, header ...string) {
	x.write(true, func() {
		if strings.HasPrefix(body, "{") {
			x.w.Header().Set("Content-Type", "application/json")
		}
		for i := 0; i < len(header); i += 2 {
			x.w.Header().Set(header[i], header[i+1])
		}
		x.w.WriteHeader(status)
		_, _ = io.WriteString(x.w, body)
	})
}

// finish ends a response that its handler left open.
func (x *exchange) finish(owesAnswer bool) {
	x.write(true, func() {
		if owesAnswer {
			x.writeEvent("", nil)
		} else if !x.streaming {
			x.w.WriteHeader(http.StatusAccepted)
		}
	})
}

func (x *exchange) drop() { x.write(true, func() { x.dropped = true }) }

func (x *exchange) wasDropped() bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.dropped
}

func (x *exchange) write(last bool, f func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ended {
		return
	}
	if x.life.Err() != nil {
		x.dropped, last = true, true
	} else {
		f()
	}
	if last {
		x.ended = true
		close(x.done)
	}
}

func (x *exchange) writeEvent(name string, data io.Reader) {
	if !x.streaming {
		x.streaming = true
		x.w.Header().Set("Content-Type", "text/event-stream")
	}
	if data != nil {
		end := cmp.Or(x.newline, "\n")
		_, _ = io.Copy(x.w, io.MultiReader(strings.NewReader("event: "+name+end+"data: "), data, strings.NewReader(end+end)))
	}
	_ = http.NewResponseController(x.w).Flush()
}
