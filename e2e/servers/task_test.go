package servers_test

import (
	"strings"
	"testing"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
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
