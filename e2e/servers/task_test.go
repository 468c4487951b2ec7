package servers_test

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

// research only runs as a task of 2025-11-25, and takes four seconds.
const research = "simulate-research-query"

func TestTasksOfEverything(t *testing.T) {
	everything.each(t, func(t *testing.T, _ string, server upstream) {
		c := serve(t, server, capabilities)
		tools := c.tools()
		equal(t, "task support", tools[research].GetTaskSupport(), pb.TaskSupport_TASK_SUPPORT_REQUIRED)
		equal(t, "that of a plain tool", tools["echo"].GetTaskSupport(), pb.TaskSupport_TASK_SUPPORT_NONE)

		stream := c.stream(research, `{"topic":"otters"}`)
		question, result := c.answer(request(research, `{"topic":"python","ambiguous":true}`), `{"action":"accept","content":{"interpretation":"snake"}}`)
		contains(t, question.ParamsJson, "multiple interpretations")
		equal(t, "the question was placed by a guess", question.Guessed, false)
		contains(t, text(result), "Research Report: python (snake)")

		var statuses []string
		for result = nil; result == nil; {
			message, err := stream.Recv()
			must(t, err)
			statuses, result = append(statuses, message.GetProgress().GetMessage()), message.GetResult()
		}
		contains(t, strings.Join(statuses, " "), "Analyzing content...", "Generating report...")
		contains(t, text(result), "Research Report: otters")
		equal(t, "attempts", result.GetInfo().GetAttempts(), 1)
	})
}

// server-everything ties a task to its session, and asks each question only once.
func TestATaskOfEverythingOutlivesToolpool(t *testing.T) {
	t.Parallel()
	d := newDeployment(t, everything["http"](t))
	id := d.start(request(research, `{"topic":"python","ambiguous":true}`))
	must(t, d.Terminate())
	d.launch()
	d.await(id, pb.CallState_CALL_STATE_INPUT_REQUIRED)
	d.Kill()
	d.launch()
	d.answer(id, `{"action":"accept","content":{"interpretation":"snake"}}`)
	call := d.await(id, pb.CallState_CALL_STATE_COMPLETED)
	contains(t, text(call.GetResult()), "Research Report: python (snake)")
	equal(t, "attempts", call.GetAttempts(), 1)
}

func TestATaskOfTheExtensionOutlivesToolpool(t *testing.T) {
	t.Parallel()
	fake, tasks := mcptest.Start(t, mcptest.Options{Stateless: true, Tasks: mcptest.SharedTasks}), make(chan *mcptest.Task, 2)
	fake.Tool(`{"name":"pay"}`, mcptest.AsTask(50*time.Millisecond, func(task *mcptest.Task) { tasks <- task }))
	d := newDeployment(t, upstream{config: map[string]any{"url": fake.URL}})
	id := d.start(request("pay", `{}`))
	d.Kill()
	d.launch()
	must(t, d.Terminate())
	(<-tasks).Text("paid")
	d.launch()
	equal(t, "result", text(d.await(id, pb.CallState_CALL_STATE_COMPLETED).GetResult()), "paid")
	equal(t, "runs", fake.Runs("pay"), 1)
}

// deployment is one toolpool after another, on the same file.
type deployment struct {
	*harness.Toolpool
	t      *testing.T
	config string
	calls  pb.CallServiceClient
}

func newDeployment(t *testing.T, server upstream) *deployment {
	entry := maps.Clone(server.config)
	maps.Copy(entry, capabilities)
	config, err := json.Marshal(map[string]any{"store": "file:" + filepath.Join(t.TempDir(), "store.db"), "mcp_servers": map[string]any{name: entry}})
	must(t, err)
	d := &deployment{t: t, config: string(config)}
	d.launch()
	return d
}

func (d *deployment) launch() {
	toolpool, err := harness.Start(d.t.Context(), harness.Options{Config: d.config})
	must(d.t, err)
	d.t.Cleanup(func() { _ = toolpool.Stop() }) // It may have been killed.
	d.Toolpool, d.calls = toolpool, pb.NewCallServiceClient(toolpool.Conn)
}

// start returns the call's id once its task has been stored, which its first progress shows.
func (d *deployment) start(call *pb.CallToolRequest) string {
	started, err := d.calls.StartCall(d.t.Context(), &pb.StartCallRequest{Call: call})
	must(d.t, err)
	id := started.GetCall().GetId()
	wait.Until(d.t, "the task has a status", func() bool { return d.get(id).GetProgress() != nil })
	return id
}

func (d *deployment) get(id string) *pb.Call {
	got, err := d.calls.GetCall(d.t.Context(), &pb.GetCallRequest{Ref: &pb.GetCallRequest_Id{Id: id}})
	must(d.t, err)
	if call := got.GetCall(); call.GetFailure() != nil {
		d.t.Fatalf("the call failed: %v", call)
	}
	return got.GetCall()
}

func (d *deployment) await(id string, state pb.CallState) (call *pb.Call) {
	d.t.Helper()
	wait.Until(d.t, "the call is "+state.String(), func() bool {
		call = d.get(id)
		return call.GetState() == state
	})
	return call
}

func (d *deployment) answer(id, response string) {
	question := d.await(id, pb.CallState_CALL_STATE_INPUT_REQUIRED).GetQuestions()[0]
	_, err := d.calls.AnswerCall(d.t.Context(), &pb.AnswerCallRequest{Id: id, ResponsesJson: map[string]string{question.GetId(): response}})
	must(d.t, err)
}
