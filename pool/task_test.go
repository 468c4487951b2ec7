package pool

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

var (
	oldTasks    = mcptest.Options{Tasks: mcptest.SessionTasks}
	sharedTasks = mcptest.Options{Tasks: mcptest.SharedTasks}
	newTasks    = mcptest.Options{Tasks: mcptest.SharedTasks, Stateless: true}
	sseTasks    = mcptest.Options{Tasks: mcptest.SessionTasks, Transport: mcptest.SSE}

	bothGenerations = map[string]mcptest.Options{"2025": oldTasks, "2026": newTasks}
	everyTaskKind   = map[string]mcptest.Options{"2025": oldTasks, "2026": newTasks, "sse": sseTasks}
)

const (
	form = `{"message":"Which?","requestedSchema":{"type":"object"}}`
	yes  = `{"action":"accept"}`
)

// taskTool adds the tools "job" and "safe-job", whose tasks are polled every second.
func (b *bubble) taskTool(work func(*mcptest.Task)) {
	run := mcptest.AsTask(time.Second, work)
	b.host.Tool(`{"name":"job","execution":{"taskSupport":"required"}}`, run)
	b.host.Tool(`{"name":"safe-job","execution":{"taskSupport":"required"},"annotations":{"readOnlyHint":true}}`, run)
}

func takes(d time.Duration) func(*mcptest.Task) {
	return func(task *mcptest.Task) {
		if task.Sleep(d) {
			task.Text("done")
		}
	}
}

func (b *bubble) done(end ended) {
	b.t.Helper()
	b.is("the outcome", end.verdict()+end.failure.Message, "OK")
	b.contains(string(end.result.JSON), `"done"`)
}

func TestATaskIsPolledAtItsIntervalAndOutlastsTheTimeout(t *testing.T) {
	eachKind(t, everyTaskKind, func(b *bubble) {
		b.taskTool(takes(59500 * time.Millisecond))
		b.reload(ServerConfig{Timeout: 5 * time.Second, MaxTimeout: time.Hour})
		end := b.ends("OK", Call{Tool: "job"})
		b.done(end)
		b.is("the time", end.took, time.Minute)
		b.is("polls", b.host.Count("tasks/get"), 60)
		b.is("attempts", end.result.Info.Attempts, 1)
		b.is("cancellations", b.host.Count("tasks/cancel"), 0)
	})
}

func TestATaskIsCancelledWhenItsCallEnds(t *testing.T) {
	for name, c := range map[string]struct {
		patience   time.Duration
		want, says string
	}{
		"caller":      {time.Minute, "CANCELLED MAY_HAVE_RUN", "was cancelled"},
		"max_timeout": {time.Hour, "TIMEOUT MAY_HAVE_RUN", "max_timeout of 2m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, everyTaskKind, func(b *bubble) {
				b.taskTool(takes(time.Hour))
				b.reload(ServerConfig{Timeout: 5 * time.Second, MaxTimeout: 2 * time.Minute, BreakerThreshold: 1})
				end := b.launch(c.patience, Call{Tool: "safe-job"})()
				b.is("the outcome", end.verdict(), c.want)
				b.contains(end.failure.Message, c.says)
				b.is("the time", end.took, min(c.patience, 2*time.Minute))
				b.is("the breaker", b.after(0).Breaker.State, BreakerClosed)
				b.is("cancellations", b.host.Count("tasks/cancel"), 1)
				b.is("runs", b.host.Runs("safe-job"), 1)
			})
		})
	}
}

func TestFailedPollsLoseNoCallAndOpenNoBreaker(t *testing.T) {
	for name, fault := range map[string]mcptest.Handler{
		"dropped": (*mcptest.Request).Drop, "502": mcptest.Status(502, ""), "429": mcptest.Status(429, "", "Retry-After", "2"),
		"hung": mcptest.Hang, "error": mcptest.Error(-32603, "busy"), "no status": mcptest.Result(`{}`),
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, bothGenerations, func(b *bubble) {
				b.taskTool(takes(time.Second))
				b.host.On("tasks/get", mcptest.InTurn(fault, (*mcptest.Request).Serve))
				b.host.On("tasks/result", mcptest.InTurn((*mcptest.Request).Drop, (*mcptest.Request).Serve))
				b.reload(ServerConfig{Timeout: time.Minute, MaxTimeout: time.Hour, BreakerThreshold: 1})
				b.done(b.ends("OK", Call{Tool: "safe-job"}))

				b.host.On("tasks/get", fault)
				end := b.ends("TIMEOUT MAY_HAVE_RUN", Call{Tool: "safe-job"})
				b.contains(end.failure.Message, "gave no news of its task for 1m0s", "The last try")
				b.is("it took about the timeout", end.took.Truncate(10*time.Second), time.Minute)
				b.is("strikes", b.after(0).Breaker.ConsecutiveFailures, 0)
				b.is("runs", b.host.Runs("safe-job"), 2)
			})
		})
	}
}

func TestAForgottenTaskIsSentAgainOnlyIfThatIsSafe(t *testing.T) {
	eachKind(t, everyTaskKind, func(b *bubble) {
		b.taskTool(takes(time.Minute))
		b.reload(ServerConfig{})
		unsafe, safe := b.launch(time.Hour, Call{Tool: "job"}), b.launch(time.Hour, Call{Tool: "safe-job"})
		b.host.ForgetTasks()
		b.is("the outcome", unsafe().verdict(), "CONNECTION_LOST MAY_HAVE_RUN")
		b.done(safe())
		b.is("runs", fmt.Sprint(b.host.Runs("job"), b.host.Runs("safe-job")), "1 2")
	})
}

func TestATaskOutlivesItsSessionWhereTheServerAllows(t *testing.T) {
	for name, c := range map[string]struct {
		kind       mcptest.Options
		sessionKey string
		want       string
	}{
		"shared":  {sharedTasks, "", "OK"},
		"tied":    {oldTasks, "", "CONNECTION_LOST MAY_HAVE_RUN"},
		"private": {sharedTasks, "key", "SESSION_LOST MAY_HAVE_RUN"},
	} {
		t.Run(name, func(t *testing.T) {
			beforeConnect(t, c.kind, func(b *bubble) {
				b.taskTool(takes(time.Minute))
				b.reload(ServerConfig{})
				wait := b.launch(time.Hour, Call{Tool: "job", SessionKey: c.sessionKey})
				b.host.Forget()
				b.is("the outcome", wait().verdict(), c.want)
				b.is("runs", b.host.Runs("job"), 1)
			})
		})
	}
}

func TestAnotherTaskWithTheSameIDIsNotTakenForOurs(t *testing.T) {
	beforeConnect(t, sharedTasks, func(b *bubble) {
		b.taskTool(takes(time.Minute))
		b.reload(ServerConfig{})
		wait := b.launch(time.Hour, Call{Tool: "job"})
		b.host.Forget()
		b.host.On("tasks/get", mcptest.InTurn((*mcptest.Request).Serve, mcptest.Result(`{"status":"completed","createdAt":"2001-01-01T00:00:00Z"}`)))
		b.is("the outcome", wait().verdict(), "CONNECTION_LOST MAY_HAVE_RUN")
		b.after(0)
		b.is("requests for the other task", b.host.Count("tasks/result")+b.host.Count("tasks/cancel"), 0)
	})
}

func TestATaskKeepsItsSessionAndTakesNoRoomOnIt(t *testing.T) {
	eachKind(t, everyTaskKind, func(b *bubble) {
		b.taskTool(takes(30 * time.Second))
		config := ServerConfig{MaxSessions: 1, MaxInFlight: 1, IdleTimeout: 200 * time.Millisecond}
		b.reload(config)
		first, second := b.launch(time.Hour, Call{Tool: "job"}), b.launch(time.Hour, Call{Tool: "job"})
		b.is("a call beside two tasks", b.ends("OK", Call{Tool: "echo"}).took, time.Duration(0))
		slow := b.launch(time.Hour, Call{Tool: "slow"})
		config.Headers = map[string]string{"X-New": "1"}
		b.reload(config) // It retires the session.
		for _, end := range []ended{first(), second()} {
			b.done(end)
			b.is("it was polled beside a call", end.took <= 31*time.Second, true)
		}
		b.is("the slow call", slow().verdict(), "OK")
		b.is("sessions that are left", len(b.after(time.Minute).Sessions), 0)
	})
}

func TestATasksStatusIsProgress(t *testing.T) {
	beforeConnect(t, sseTasks, func(b *bubble) {
		b.taskTool(func(task *mcptest.Task) {
			task.Say("one")
			task.Sleep(2500 * time.Millisecond)
			task.Call.Notify("notifications/progress", `{"progressToken":`+string(task.Call.Param("_meta", "progressToken"))+`,"progress":7,"total":9}`)
			task.Say("two")
			task.Sleep(2 * time.Second)
			task.Text("done")
			task.Call.Notify("notifications/tasks/status", `{"taskId":"`+task.ID+`","status":"completed"}`)
		})
		b.reload(ServerConfig{})
		var mu sync.Mutex
		var seen []string
		end := b.ends("OK", Call{Tool: "job", Notify: func(n Notification) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, string(n.Params[strings.Index(string(n.Params), `"progress":`):]))
		}})
		b.is("the progress", strings.Join(seen, " "),
			`"progress":1,"message":"working"} "progress":2,"message":"one"} "progress":7,"total":9} "progress":7,"total":9,"message":"two"}`)
		b.is("the announced end came before the next poll was due", end.took < 5*time.Second, true)
	})
}

func TestEachTasksQuestionsReachItsOwnCaller(t *testing.T) {
	eachKind(t, everyTaskKind, func(b *bubble) {
		b.taskTool(func(task *mcptest.Task) {
			task.Text(strings.Join(task.Elicit(`{"message":`+string(task.Call.Param("arguments", "for"))+`}`, form), ""))
		})
		b.reload(ServerConfig{MaxSessions: 1, ClientCapabilities: []string{"elicitation"}, Timeout: 5 * time.Second, MaxTimeout: time.Hour})
		calls := map[*Call]func() ended{}
		for _, caller := range []string{"ann", "bob"} {
			call := Call{Caller: caller, Tool: "job", Arguments: `{"for":"` + caller + `"}`, AcceptInput: true}
			calls[&call] = b.launch(time.Hour, call)
		}
		b.after(time.Minute)
		for call, wait := range calls {
			end, asked := wait(), ""
			for input := end.result.InputRequired; input != nil; input = end.result.InputRequired {
				call.Continuation = &Continuation{Token: input.Token, Responses: map[string]string{}}
				for _, request := range input.Requests {
					b.is("guessed", request.Guessed, false)
					asked += request.Params
					call.Continuation.Responses[request.ID] = yes
				}
				end = b.ends("OK", *call)
			}
			b.contains(asked, call.Caller)
			b.is("questions", strings.Count(asked, "message"), 2)
			b.is("responses", strings.Count(string(end.result.JSON), "accept"), 2)
		}
		b.is("runs", b.host.Runs("job"), 2)
	})
}

func TestATaskThatAsksInVainIsCancelled(t *testing.T) {
	eachKind(t, everyTaskKind, func(b *bubble) {
		b.taskTool(func(task *mcptest.Task) { task.Elicit(form) })
		b.reload(ServerConfig{ClientCapabilities: []string{"elicitation"}})
		b.ends("INPUT_REQUIRED MAY_HAVE_RUN", Call{Tool: "safe-job"})
		b.after(0)
		b.is("cancellations", b.host.Count("tasks/cancel"), 1)
	})
}

func TestATaskThatHasAskedIsNotSentAgain(t *testing.T) {
	eachKind(t, bothGenerations, func(b *bubble) {
		b.taskTool(func(task *mcptest.Task) {
			task.Elicit(form)
			b.host.ForgetTasks()
		})
		b.reload(ServerConfig{ClientCapabilities: []string{"elicitation"}})
		input := b.ends("OK", Call{Tool: "safe-job", AcceptInput: true}).result.InputRequired
		b.ends("CONNECTION_LOST MAY_HAVE_RUN", Call{Tool: "safe-job", Continuation: &Continuation{Token: input.Token, Responses: map[string]string{input.Requests[0].ID: yes}}})
		b.is("runs", b.host.Runs("safe-job"), 1)
	})
}

func TestAShutdownCancelsTheTaskOfACallThatItCutsOff(t *testing.T) {
	eachKind(t, bothGenerations, func(b *bubble) {
		b.taskTool(takes(time.Hour))
		b.reload(ServerConfig{})
		wait := b.launch(time.Hour, Call{Tool: "job"})
		ctx, cancel := context.WithTimeout(context.Background(), 9500*time.Millisecond)
		defer cancel()
		b.Shutdown(ctx)
		b.is("the outcome", wait().verdict(), "CONNECTION_LOST MAY_HAVE_RUN")
		b.is("the time", wait().took, 9500*time.Millisecond)
		b.is("cancellations", b.host.Count("tasks/cancel"), 1)
	})
}
