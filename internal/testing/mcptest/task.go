package mcptest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Task is the work behind an MCP task, in the generation of its server's era. It goes
// on through [Server.Down], as if another process did it.
type Task struct {
	ID string
	// Call is the "tools/call" that created it, which has been answered.
	Call *Request

	server  *Server
	created string
	ctx     context.Context
	stop    context.CancelFunc

	// The server's lock guards the rest. changed is closed and replaced at each change.
	changed         chan struct{}
	status, message string
	// outcome is the member "result" or "error" that it has ended with.
	outcome string
	// questions holds the params of the open elicitations, by id.
	questions map[string]string
	delivered map[string]bool
	responses map[string]json.RawMessage
}

// AsTask is a tool that answers with a task, which work then does. It suggests a poll
// interval, and refuses a client that has not asked for tasks.
func AsTask(interval time.Duration, work func(*Task)) Handler {
	return func(r *Request) {
		if !r.WantsTask() {
			r.requireTasks()
			return
		}
		s := r.server
		t := &Task{
			ID: "task-" + nextID(), Call: r, server: s, created: time.Now().UTC().Format(time.RFC3339Nano),
			changed: make(chan struct{}), status: "working", questions: map[string]string{},
			delivered: map[string]bool{}, responses: map[string]json.RawMessage{},
		}
		t.ctx, t.stop = context.WithCancel(context.Background())
		s.mu.Lock()
		s.tasks[t.ID] = t
		s.mu.Unlock()
		if s.opts.Stateless {
			r.Result(fmt.Sprintf(`{"resultType":"task","pollIntervalMs":%d,%s}`, interval.Milliseconds(), t.describe()))
		} else {
			r.Result(fmt.Sprintf(`{"task":{"pollInterval":%d,%s}}`, interval.Milliseconds(), t.describe()))
		}
		s.running.Go(func() { work(t) })
	}
}

// Context ends with the task, which a cancellation and [Server.Close] end too.
func (t *Task) Context() context.Context { return t.ctx }

// Sleep reports false if the task has ended first.
func (t *Task) Sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-t.ctx.Done():
		return false
	}
}

// Say sets the status message.
func (t *Task) Say(message string) { t.change(func() { t.message = message }) }

// Text completes the task with one text block.
func (t *Task) Text(text string) {
	t.end("completed", `"result":{"content":[{"type":"text","text":`+quote(text)+`}]}`)
}

// ToolError ends the task with one text block and isError, which 2025-11-25 calls failing.
func (t *Task) ToolError(text string) {
	status := "failed"
	if t.server.opts.Stateless {
		status = "completed"
	}
	t.end(status, `"result":{"content":[{"type":"text","text":`+quote(text)+`}],"isError":true}`)
}

// Error fails the task with a JSON-RPC error.
func (t *Task) Error(code int, message string) {
	t.end("failed", fmt.Sprintf(`"error":{"code":%d,"message":%s}`, code, quote(message)))
}

// Cancel cancels the task.
func (t *Task) Cancel() { t.end("cancelled", "") }

// Elicit asks several questions at once, each given by its params, and returns the
// responses in their order. It returns nil if the task ends first.
func (t *Task) Elicit(params ...string) (responses []string) {
	var ids []string
	t.change(func() {
		for _, question := range params {
			ids = append(ids, "q"+nextID())
			t.status, t.questions[ids[len(ids)-1]] = "input_required", question
		}
	})
	if !t.until(t.ctx, func() bool { return t.status == "working" }) {
		return nil
	}
	for _, id := range ids {
		responses = append(responses, locked(t.server, func() string { return string(t.responses[id]) }))
	}
	return responses
}

func (t *Task) respond(id string, response json.RawMessage) {
	t.change(func() {
		if _, open := t.questions[id]; open {
			t.responses[id] = response
			if delete(t.questions, id); len(t.questions) == 0 {
				t.status = "working"
			}
		}
	})
}

func (t *Task) end(status, outcome string) {
	t.change(func() {
		t.status, t.outcome = status, outcome
		clear(t.questions)
		t.stop()
	})
}

// change does nothing once the task has ended.
func (t *Task) change(apply func()) {
	t.server.mu.Lock()
	defer t.server.mu.Unlock()
	if t.ctx.Err() == nil {
		apply()
		close(t.changed)
		t.changed = make(chan struct{})
	}
}

// until waits for a condition, which runs under the lock. It reports false if ctx ends first.
func (t *Task) until(ctx context.Context, condition func() bool) bool {
	for {
		t.server.mu.Lock()
		met, changed := condition(), t.changed
		t.server.mu.Unlock()
		if met {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// describe returns the members of the task's state.
func (t *Task) describe() string {
	t.server.mu.Lock()
	defer t.server.mu.Unlock()
	members := fmt.Sprintf(`"taskId":%q,"status":%q,"createdAt":%q,"lastUpdatedAt":%[3]q`, t.ID, t.status, t.created)
	if t.message != "" {
		members += `,"statusMessage":` + quote(t.message)
	}
	if !t.server.opts.Stateless {
		return members + `,"ttl":null`
	}
	var requests []string
	for _, id := range slices.Sorted(maps.Keys(t.questions)) {
		requests = append(requests, quote(id)+`:{"method":"elicitation/create","params":`+t.questions[id]+`}`)
	}
	if len(requests) > 0 {
		members += `,"inputRequests":{` + strings.Join(requests, ",") + `}`
	}
	if t.outcome != "" {
		members += "," + t.outcome
	}
	return members + `,"ttlMs":null`
}
