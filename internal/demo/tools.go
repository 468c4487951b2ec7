package demo

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

const (
	defaultSeconds = 3
	maxSeconds     = 3600
	// steps is the number of progress reports of one slow call.
	steps = 5
)

func tools() []server.ServerTool {
	readOnly := mcp.WithReadOnlyHintAnnotation(true)
	return []server.ServerTool{
		{Handler: echo, Tool: newTool("echo", "Returns the text that it is given.", readOnly,
			mcp.WithString("text", mcp.Required(), mcp.Description("The text to return.")))},
		{Handler: fail, Tool: newTool("fail", "Answers with a tool error.", readOnly)},
		{Handler: slow, Tool: newTool("slow", "Takes its time, and reports progress and logs.", readOnly,
			mcp.WithNumber("seconds", mcp.Description("How long to take."),
				mcp.DefaultNumber(defaultSeconds), mcp.Min(0), mcp.Max(maxSeconds)))},
		{Handler: crash, Tool: newTool("crash", "Ends the server's process in the middle of the call.",
			mcp.WithDestructiveHintAnnotation(true))},
		{Handler: ask, Tool: newTool("ask", "Asks for your name, and greets you.", readOnly)},
	}
}

func newTool(name, description string, options ...mcp.ToolOption) mcp.Tool {
	common := []mcp.ToolOption{
		mcp.WithDescription(description), mcp.WithDestructiveHintAnnotation(false), mcp.WithOpenWorldHintAnnotation(false),
	}
	return mcp.NewTool(name, append(common, options...)...)
}

func echo(_ context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	text, err := request.RequireString("text")
	if err != nil {
		return mcp.NewToolResultErrorFromErr("Nothing to echo", err), nil
	}
	return mcp.NewToolResultText(text), nil
}

func fail(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return mcp.NewToolResultError("This tool always fails."), nil
}

func slow(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	given, isGiven := request.GetArguments()["seconds"]
	seconds, isNumber := given.(float64)
	if !isGiven {
		seconds = defaultSeconds
	} else if !isNumber || seconds < 0 || seconds > maxSeconds {
		return mcp.NewToolResultErrorf("The argument \"seconds\" must be a number from 0 to %d.", maxSeconds), nil
	}

	// Notifications are a courtesy: the call goes on if one cannot be sent.
	s := server.ServerFromContext(ctx)
	_ = s.SendLogMessageToClient(ctx,
		mcp.NewLoggingMessageNotification(mcp.LoggingLevelInfo, "demo", fmt.Sprintf("Working for %gs.", seconds)))
	for step := range steps {
		if meta := request.Params.Meta; meta != nil && meta.ProgressToken != nil {
			_ = s.SendNotificationToClient(ctx, "notifications/progress", map[string]any{
				"progressToken": meta.ProgressToken, "progress": step, "total": steps,
				"message": fmt.Sprintf("Step %d of %d", step+1, steps),
			})
		}
		select {
		case <-time.After(time.Duration(seconds * float64(time.Second) / steps)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return mcp.NewToolResultText(fmt.Sprintf("Done after %gs.", seconds)), nil
}

func crash(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	fmt.Fprintln(os.Stderr, "demo: crashing, as asked")
	os.Exit(1)
	return nil, nil
}

// ask serves both protocol eras: for an older client, mcp-go sends the question
// itself and calls ask again with the answer.
func ask(_ context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	answer := server.ElicitationResponse(request.Params.InputResponses, "name")
	if answer == nil {
		return server.NewInputRequestBuilder("").Elicit("name", mcp.ElicitationParams{
			Message: "What is your name?",
			RequestedSchema: map[string]any{
				"type":       "object",
				"properties": map[string]any{"name": map[string]any{"type": "string", "default": "world"}},
			},
		}).ToolResult(), nil
	}
	content, _ := answer.Content.(map[string]any)
	name, ok := content["name"].(string)
	if answer.Action != mcp.ElicitationResponseActionAccept || !ok {
		return mcp.NewToolResultText(fmt.Sprintf("No name was given (%s).", answer.Action)), nil
	}
	return mcp.NewToolResultText("Hello, " + name + "!"), nil
}
