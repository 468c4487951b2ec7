package servers_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

var capabilities = map[string]any{"client_capabilities": []string{"elicitation", "sampling"}}

const sampled = `{"role":"assistant","model":"none","content":{"type":"text","text":"a haiku"}}`

// On revisions before 2026-07-28 the server asks while the call stays open.
func TestInputForEverything(t *testing.T) {
	everything.each(t, func(t *testing.T, _ string, server upstream) {
		c := serve(t, server, capabilities)

		question, result := c.answer(request("trigger-elicitation-request", `{}`), `{"action":"accept","content":{"name":"Ada"}}`)
		equal(t, "method", question.Method, "elicitation/create")
		contains(t, question.ParamsJson, `"required":["name"]`)
		contains(t, text(result), "Name: Ada", "Favorite Integer: 42") // 42 is the schema's default

		_, result = c.answer(request("trigger-elicitation-request", `{}`), `{"action":"decline"}`)
		contains(t, text(result), "User declined")

		question, result = c.answer(request("trigger-sampling-request", `{"prompt":"write a haiku"}`), sampled)
		equal(t, "method", question.Method, "sampling/createMessage")
		contains(t, question.ParamsJson, "write a haiku")
		contains(t, text(result), `"text": "a haiku"`)

		c.wantInputRefused("trigger-elicitation-request")
	})
}

// On 2026-07-28 the server answers with its questions, and is called again.
func TestInputForGoSDK(t *testing.T) {
	goSDK.each(t, func(t *testing.T, _ string, server upstream) {
		c := serve(t, server, capabilities)

		question, result := c.answer(request("greet", `{}`), `{"action":"accept","content":{"name":"Ada"}}`)
		equal(t, "id", question.Id, "who")
		equal(t, "method", question.Method, "elicitation/create")
		equal(t, "text", text(result), "Hello, Ada (state: asked)")

		c.wantInputRefused("greet")
	})
}

// answer makes a call that asks one question, and answers it.
func (c *client) answer(call *pb.CallToolRequest, response string) (*pb.InputRequest, *pb.CallToolResponse) {
	c.t.Helper()
	call.AcceptInput = true
	asked, err := c.Tools.CallTool(c.ctx, call)
	must(c.t, err)
	equal(c.t, "questions in "+asked.String(), len(asked.GetInputRequired().GetRequests()), 1)
	question := asked.InputRequired.Requests[0]

	call.Continuation = &pb.Continuation{Token: asked.InputRequired.Token, ResponsesJson: map[string]string{question.Id: response}}
	result, err := c.Tools.CallTool(c.ctx, call)
	must(c.t, err)
	equal(c.t, "is_error in "+result.String(), result.IsError, false)

	_, err = c.Tools.CallTool(c.ctx, call)
	wantFailure(c.t, err, codes.FailedPrecondition, pb.FailureReason_FAILURE_REASON_CONTINUATION_EXPIRED, pb.Execution_EXECUTION_MAY_HAVE_RUN)
	return question, result
}

func (c *client) wantInputRefused(tool string) {
	c.t.Helper()
	_, err := c.Tools.CallTool(c.ctx, request(tool, `{}`))
	wantFailure(c.t, err, codes.FailedPrecondition, pb.FailureReason_FAILURE_REASON_INPUT_REQUIRED, pb.Execution_EXECUTION_MAY_HAVE_RUN)
}
