package faulttest

import (
	"sync"
	"time"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/pool"
)

var (
	serve mcptest.Handler = (*mcptest.Request).Serve
	drop  mcptest.Handler = (*mcptest.Request).Drop

	httpStatus, rpcError, result, inTurn = mcptest.Status, mcptest.Error, mcptest.Result, mcptest.InTurn
)

func toolError(q *mcptest.Request) { q.ToolError("connection closed: session expired (504)") }

// gate holds requests back from h until open is called.
func gate(h mcptest.Handler) (gated mcptest.Handler, open func()) {
	opened := make(chan struct{})
	return func(q *mcptest.Request) {
		select {
		case <-opened:
			h(q)
		case <-q.Context().Done():
		}
	}, sync.OnceFunc(func() { close(opened) })
}

// tool adds a tool that is not safe to repeat, and safeTool one that is.
func (r *rig) tool(name string, run mcptest.Handler) {
	r.fake.Tool(`{"name":"`+name+`","inputSchema":{"type":"object"}}`, run)
}

func (r *rig) safeTool(name string, run mcptest.Handler) {
	r.fake.Tool(`{"name":"`+name+`","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`, run)
}

// slowTool adds the tool "slow", which answers once finish has been called.
func (r *rig) slowTool() (finish func()) {
	gated, open := gate(mcptest.Echo)
	r.tool("slow", gated)
	return open
}

// hangingTool adds the tool "hang", the only one whose timeout can pass.
func (r *rig) hangingTool(timeout time.Duration) {
	r.safeTool("hang", mcptest.Hang)
	r.config.Tools.Overrides = map[string]pool.ToolOverride{"hang": {Timeout: timeout}}
}

// onSession gives h every request on the session now in use.
func (r *rig) onSession(h mcptest.Handler) {
	current := r.fake.Last("tools/list").Session
	r.fake.On("*", func(q *mcptest.Request) {
		if q.Session == current && q.ID != nil {
			h(q)
		} else {
			q.Serve()
		}
	})
}

// child returns the fake's latest process.
func (r *rig) child() *mcptest.Process {
	all := r.fake.Processes()
	return all[len(all)-1]
}

// crash takes the fake down and has toolpool notice, which over HTTP it would
// not do before its next request.
func (r *rig) crash() {
	r.Helper()
	r.fake.Down()
	// A child whose connect is abandoned lives on, and could shake hands after Up.
	if r.kind.Transport != mcptest.Stdio {
		r.reconnect()
	}
	r.until("a connect has ended", func() bool { return len(r.history("session CLOSED")) > len(r.history("session READY")) })
	r.untilBackingOff() // The one that ended may only have been abandoned.
}
