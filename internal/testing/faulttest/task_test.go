package faulttest

import (
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func withTasks(ks kinds, scope mcptest.TaskScope) kinds {
	offering := kinds{}
	for name, kind := range ks {
		kind.Tasks = scope
		offering[name] = kind
	}
	return offering
}

// taskTool adds a tool that only runs as a task.
func (r *rig) taskTool(name string, work func(*mcptest.Task)) {
	r.fake.Tool(`{"name":"`+name+`","execution":{"taskSupport":"required"}}`, mcptest.AsTask(time.Millisecond, work))
}

func TestATaskEndsAsItsCallWouldHave(t *testing.T) {
	each(t, withTasks(everyKind, mcptest.SessionTasks), func(r *rig) {
		r.config.MaxMessageBytes = 8 << 10
		r.taskTool("works", func(task *mcptest.Task) { task.Text("done") })
		r.taskTool("is-error", func(task *mcptest.Task) { task.ToolError("no luck") })
		r.taskTool("fails", func(task *mcptest.Task) { task.Error(-32602, "no such city") })
		r.taskTool("gives-up", func(task *mcptest.Task) { task.Say("out of money"); task.Cancel() })
		r.taskTool("large", func(task *mcptest.Task) { task.Text(strings.Repeat("x", 9<<10)) })
		r.start()
		r.equal("text", r.call(answered, "works").text(), "done")
		r.equal("is_error", r.call(answered, "is-error").GetIsError(), true)
		r.contains(r.call(verdict{codes.InvalidArgument, "UPSTREAM_ERROR", "ANSWERED"}, "fails").message, "no such city")
		r.contains(r.call(verdict{codes.Canceled, "CANCELLED", "MAY_HAVE_RUN"}, "gives-up").message, "cancelled its task: out of money")
		r.call(tooLarge, "large")
		r.equal("calls", r.fake.Count("tools/call"), 5)
		r.unharmed()
	})
}

func TestATaskAsksAndIsCancelledOnEveryTransport(t *testing.T) {
	each(t, withTasks(everyKind, mcptest.SessionTasks), func(r *rig) {
		r.config.ClientCapabilities = []string{"elicitation"}
		r.taskTool("ask", func(task *mcptest.Task) { task.Text(strings.Join(task.Elicit(question), "")) })
		cancelled := make(chan struct{})
		r.taskTool("endless", func(task *mcptest.Task) { <-task.Context().Done(); close(cancelled) })
		r.start()

		ctx, cancel := context.WithCancel(r.ctx())
		wait := r.begin(ctx, &request{Tool: "endless"})
		r.until("the task is polled", func() bool { return r.fake.Count("tasks/get") > 0 })
		asked := r.send(answered, &request{Tool: "ask", AcceptInput: true})
		r.contains(r.send(answered, r.respond(asked, accepted)).text(), "Ada", `"size":7`)
		cancel()
		wait(gaveUp)
		select {
		case <-cancelled:
		case <-r.ctx().Done():
			r.Error("the task was not cancelled")
		}
		r.equal("calls", r.fake.Count("tools/call"), 2)
	})
}

func TestATaskThatItsServerKeepsSurvivesThatServersCrash(t *testing.T) {
	each(t, withTasks(everyKind, mcptest.SharedTasks), func(r *rig) {
		tasks := make(chan *mcptest.Task, 1)
		r.taskTool("job", func(task *mcptest.Task) { tasks <- task })
		r.start()
		wait := r.begin(r.ctx(), &request{Tool: "job"})
		r.until("the task is polled", func() bool { return r.fake.Count("tasks/get") > 0 })
		r.fake.Down()
		r.untilBackingOff()
		(<-tasks).Text("done")
		r.fake.Up()
		r.equal("text", wait(answered).text(), "done")
		r.equal("runs", r.fake.Runs("job"), 1)
		r.breaker("CLOSED", 0)
	})
}

func TestAToolShowsItsTaskSupportAndIsAskedForATaskOnlyIfItNeedsOne(t *testing.T) {
	type expectation struct {
		kind            mcptest.Options
		listed, wanting string
	}
	t.Parallel()
	for name, c := range map[string]expectation{
		"no tasks":      {plainHTTP, "NONE NONE NONE", ""},
		"no extension":  {statelessHTTP, "NONE NONE NONE", ""},
		"2025-11-25":    {mcptest.Options{Tasks: mcptest.SessionTasks}, "NONE OPTIONAL REQUIRED", "required"},
		"the extension": {mcptest.Options{Tasks: mcptest.SharedTasks, Stateless: true}, "SERVER_DECIDES SERVER_DECIDES SERVER_DECIDES", "forbidden optional required"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.kind)
			supports := []string{"forbidden", "optional", "required"}
			for _, support := range supports {
				r.fake.Tool(`{"name":"x-`+support+`","execution":{"taskSupport":"`+support+`"}}`, mcptest.Echo)
			}
			r.start()
			list, err := r.tools.ListTools(r.ctx(), &pb.ListToolsRequest{})
			r.must(err)
			var listed, wanting []string
			for i, tool := range list.GetTools()[2:] {
				listed = append(listed, strings.TrimPrefix(tool.GetTaskSupport().String(), "TASK_SUPPORT_"))
				if r.call(answered, tool.GetName()); r.fake.Last("tools/call").WantsTask() {
					wanting = append(wanting, supports[i])
				}
			}
			r.equal("support", strings.Join(listed, " "), c.listed)
			r.equal("calls that allowed a task", strings.Join(wanting, " "), c.wanting)
		})
	}
}

func TestATaskThatCannotBeFollowedIsABadResponse(t *testing.T) {
	each(t, withTasks(stateless, mcptest.SharedTasks), func(r *rig) {
		r.tool("nameless", mcptest.Result(`{"resultType":"task","status":"working"}`))
		r.fake.On("prompts/list", mcptest.Result(`{"resultType":"task","taskId":"t","status":"working"}`))
		r.start()
		r.contains(r.call(badResponse, "nameless").message, "a task whose id has 0 bytes")
		_, err := pb.NewPromptServiceClient(r.conn).ListPrompts(r.ctx(), &pb.ListPromptsRequest{Server: "fake"})
		r.contains(err.Error(), "answered prompts/list with a task")
	})
}
