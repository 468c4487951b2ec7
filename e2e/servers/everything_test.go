package servers_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

func TestEverything(t *testing.T) {
	everything.each(t, func(t *testing.T, transport string, server upstream) {
		shared := serve(t, server, nil)
		run := func(name string, check func(*testing.T, *client)) {
			t.Run(name, func(t *testing.T) { check(t, &client{shared.Toolpool, t, shared.ctx}) })
		}
		run("list", checkList)
		run("text", checkText)
		run("image", checkImage)
		run("structured", checkStructured)
		run("resource blocks", checkResourceBlocks)
		run("tool errors", checkToolErrors)
		run("progress", checkProgress)
		run("resources", checkResources)
		run("prompts", checkPrompts)

		status := shared.server()
		equal(t, "transport", status.Transport, transport)
		equal(t, "server's own name", status.ServerName, "mcp-servers/everything")
		equal(t, "sessions", len(status.Sessions), 1)
		equal(t, "generation", status.Sessions[0].Generation, 1)
		equal(t, "revision", status.Sessions[0].ProtocolVersion, "2025-11-25")
	})
}

func checkList(t *testing.T, c *client) {
	tools := c.tools()
	echo := tools["echo"]
	equal(t, "title", echo.GetTitle(), "Echo Tool")
	equal(t, "readOnlyHint", echo.GetAnnotations().GetReadOnlyHint(), true)
	contains(t, echo.InputSchemaJson, `"required":["message"]`)
	contains(t, tools["get-structured-content"].GetOutputSchemaJson(), `"humidity"`)
	// The server offers this only to a client that declares the capability.
	equal(t, "sampling tool", tools["trigger-sampling-request"], nil)
}

func checkText(t *testing.T, c *client) {
	result := c.call("echo", "{\n\"message\": \"two\\nlines, \\\"quoted\\\", ü 🙂\"\n}")
	equal(t, "text", text(result), "Echo: two\nlines, \"quoted\", ü 🙂")
	equal(t, "is_error", result.IsError, false)
}

func checkImage(t *testing.T, c *client) {
	result := c.call("get-annotated-message", `{"messageType":"success","includeImage":true}`)
	equal(t, "blocks", len(result.Content), 2)
	block := result.Content[1]
	equal(t, "media type", block.GetImage().GetMimeType(), "image/png")
	equal(t, "priority", block.GetAnnotations().GetPriority(), 0.5)

	// The server's PNG has a bad checksum, so compare it with its source instead of decoding it.
	source, err := os.ReadFile(filepath.Join(filepath.Dir(harness.ReferenceServer("everything")), "tools/get-tiny-image.js"))
	must(t, err)
	literal := `MCP_TINY_IMAGE = "` + base64.StdEncoding.EncodeToString(block.GetImage().Data) + `"`
	equal(t, "every byte arrived", strings.Contains(string(source), literal), true)
}

func checkStructured(t *testing.T, c *client) {
	result := c.call("get-structured-content", `{"location":"New York"}`)
	equal(t, "JSON, keys in order", result.StructuredContentJson, `{"temperature":33,"conditions":"Cloudy","humidity":82}`)
}

func checkResourceBlocks(t *testing.T, c *client) {
	links := c.call("get-resource-links", `{"count":1}`)
	equal(t, "blocks", len(links.Content), 2)
	equal(t, "link", links.Content[1].GetResourceLink().GetUri(), "demo://resource/dynamic/blob/1")

	embedded := c.call("get-resource-reference", `{"resourceType":"Blob","resourceId":7}`)
	equal(t, "blocks", len(embedded.Content), 3)
	contains(t, string(embedded.Content[1].GetResource().GetBlob()), "Resource 7:")
}

func checkToolErrors(t *testing.T, c *client) {
	for range 2 * c.server().Breaker.Threshold {
		result := c.call("get-sum", `{"a":"one","b":2}`)
		equal(t, "is_error", result.IsError, true)
		contains(t, text(result), "Invalid arguments")
	}
	equal(t, "strikes", c.server().Breaker.ConsecutiveFailures, 0)

	_, err := c.Tools.CallTool(c.ctx, request("get-summ", `{}`))
	wantFailure(t, err, codes.NotFound, pb.FailureReason_FAILURE_REASON_TOOL_NOT_FOUND, pb.Execution_EXECUTION_NOT_STARTED)
}

func checkProgress(t *testing.T, c *client) {
	progress, result, err := finish(c.stream(longTool, `{"duration":0.3,"steps":3}`))
	must(t, err)
	wantProgress(t, progress, 1, 2, 3)
	contains(t, text(result), "completed")
}

func checkResources(t *testing.T, c *client) {
	list, err := c.Resources.ListResources(c.ctx, &pb.ListResourcesRequest{Server: name})
	must(t, err)
	if len(list.Resources) == 0 {
		t.Fatal("no resources")
	}
	read, err := c.Resources.ReadResource(c.ctx, &pb.ReadResourceRequest{Server: name, Uri: list.Resources[0].Uri})
	must(t, err)
	equal(t, "contents", len(read.Contents), 1)
	equal(t, "media type", read.Contents[0].MimeType, "text/markdown")
	contains(t, read.Contents[0].GetText(), "# Everything Server")

	templates, err := c.Resources.ListResourceTemplates(c.ctx, &pb.ListResourceTemplatesRequest{Server: name})
	must(t, err)
	equal(t, "templates", len(templates.ResourceTemplates), 2)
	equal(t, "template", templates.ResourceTemplates[0].UriTemplate, "demo://resource/dynamic/text/{resourceId}")

	_, err = c.Resources.ReadResource(c.ctx, &pb.ReadResourceRequest{Server: name, Uri: "demo://missing"})
	wantFailure(t, err, codes.InvalidArgument, pb.FailureReason_FAILURE_REASON_UPSTREAM_ERROR, pb.Execution_EXECUTION_ANSWERED)
}

func checkPrompts(t *testing.T, c *client) {
	list, err := c.Prompts.ListPrompts(c.ctx, &pb.ListPromptsRequest{Server: name})
	must(t, err)
	if !slices.ContainsFunc(list.Prompts, func(p *pb.Prompt) bool {
		return p.Name == "args-prompt" && len(p.Arguments) == 2 && p.Arguments[0].Required && !p.Arguments[1].Required
	}) {
		t.Errorf("want args-prompt, with a required and an optional argument, in %v", list.Prompts)
	}
	prompt, err := c.Prompts.GetPrompt(c.ctx, &pb.GetPromptRequest{Server: name, Name: "args-prompt", Arguments: map[string]string{"city": "Oslo"}})
	must(t, err)
	equal(t, "messages", len(prompt.Messages), 1)
	equal(t, "role", prompt.Messages[0].Role, "user")
	equal(t, "text", prompt.Messages[0].Content.GetText(), "What's weather in Oslo?")
}
