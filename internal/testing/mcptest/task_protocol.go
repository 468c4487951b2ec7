package mcptest

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const tasksExtension = "io.modelcontextprotocol/tasks"

// TaskScope says who may ask about a task of 2025-11-25.
type TaskScope int

// The scopes of tasks.
const (
	NoTasks TaskScope = iota
	// SessionTasks are known only to the session that created them.
	SessionTasks
	// SharedTasks are known to every session, as all tasks of 2026-07-28 are.
	SharedTasks
)

// description is what a handshake says about the server.
func (s *Server) description() string {
	switch {
	case s.opts.Tasks == NoTasks:
		return description
	case s.opts.Stateless:
		return strings.Replace(description, "{", `{"extensions":{"`+tasksExtension+`":{}},`, 1)
	default:
		return strings.Replace(description, "{", `{"tasks":{"cancel":{},"requests":{"tools":{"call":{}}}},`, 1)
	}
}

// ForgetTasks ends every task, and makes its id unknown.
func (s *Server) ForgetTasks() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tasks {
		t.stop()
	}
	clear(s.tasks)
}

// WantsTask reports whether the client has asked for a task, or declared the extension.
func (r *Request) WantsTask() bool {
	if r.server.opts.Stateless {
		return r.Param("_meta", "io.modelcontextprotocol/clientCapabilities", "extensions", tasksExtension) != nil
	}
	return r.Param("task") != nil
}

func (r *Request) requireTasks() {
	if !r.server.opts.Stateless {
		r.Error(-32601, "This tool requires a task")
		return
	}
	refusal := `{"jsonrpc":"2.0","id":` + string(r.ID) + `,"error":{"code":-32021,"message":"Missing required client capability",` +
		`"data":{"requiredCapabilities":{"extensions":{"` + tasksExtension + `":{}}}}}}`
	if r.HTTP != nil {
		r.Status(http.StatusBadRequest, refusal)
	} else {
		r.Reply(strings.NewReader(refusal))
	}
}

func (r *Request) serveTask() {
	s, id := r.server, r.text("taskId")
	t := locked(s, func() *Task { return s.tasks[id] })
	switch stateless := s.opts.Stateless; {
	case stateless && r.Method == "tasks/result", !stateless && r.Method == "tasks/update":
		r.refuse(http.StatusNotFound, -32601, "Method not found")
	case stateless && !r.WantsTask():
		r.requireTasks()
	case stateless && r.HTTP != nil && r.HTTP.Header.Get("Mcp-Name") != id:
		r.refuse(http.StatusBadRequest, -32020, "Header mismatch")
	case t == nil || !stateless && s.opts.Tasks == SessionTasks && t.Call.Session != r.Session:
		r.Error(-32602, "Task not found")
	case r.Method == "tasks/get":
		r.Result("{" + t.describe() + "}")
	case r.Method == "tasks/result":
		r.serveTaskResult(t)
	case r.Method == "tasks/update":
		var responses map[string]json.RawMessage
		_ = json.Unmarshal(r.Param("inputResponses"), &responses)
		for id, response := range responses {
			t.respond(id, response)
		}
		r.Result(`{}`)
	case stateless:
		t.Cancel()
		r.Result(`{}`)
	default:
		t.Cancel()
		r.Result("{" + t.describe() + "}")
	}
}

// serveTaskResult asks the task's questions until it has ended. Like the TypeScript SDK,
// it asks each only once, and takes the response even after r has ended.
func (r *Request) serveTaskResult(t *Task) {
	var id, params, outcome string
	for t.until(r.ctx, func() bool {
		id, outcome = "", t.outcome
		for _, open := range slices.Sorted(maps.Keys(t.questions)) {
			if !t.delivered[open] {
				id, params, t.delivered[open] = open, t.questions[open], true
				break
			}
		}
		return id != "" || t.ctx.Err() != nil
	}) {
		switch {
		case id != "":
			asker := *r
			asker.ctx = t.ctx
			response, _ := asker.Ask("elicitation/create", withMember(params, `"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"`+t.ID+`"}}`))
			t.respond(id, response)
			if r.ctx.Err() != nil {
				return
			}
		case outcome == "":
			r.Error(-32603, "The task was cancelled")
			return
		default:
			r.Reply(strings.NewReader(`{"jsonrpc":"2.0","id":` + string(r.ID) + `,` + outcome + `}`))
			return
		}
	}
}
