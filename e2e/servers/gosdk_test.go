package servers_test

import (
	"slices"
	"testing"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

func TestGoSDK(t *testing.T) {
	goSDK.each(t, func(t *testing.T, transport string, server upstream) {
		c := serve(t, server, nil)
		equal(t, "tools", len(c.tools()), 5)
		status := c.server()
		equal(t, "transport", status.Transport, transport)
		equal(t, "server's own name", status.ServerName, "go-sdk")
		equal(t, "revision", status.Sessions[0].ProtocolVersion, "2026-07-28")

		const exact = `{"region":"Zürich","id":9007199254740993,"a":1.0}`
		mirrored := c.call("mirror", exact)
		equal(t, "structured content", mirrored.StructuredContentJson, exact)
		equal(t, "blocks", len(mirrored.Content), 1)
		equal(t, "audio", string(mirrored.Content[0].GetAudio().GetData()), "RIFF\x00\xff")

		failed := c.call("fail", `{}`)
		equal(t, "is_error", failed.IsError, true)
		equal(t, "text", text(failed), "out of paper")

		progress, counted, err := finish(c.stream("count", `{}`))
		must(t, err)
		wantProgress(t, progress, 1, 2, 3)
		equal(t, "text", text(counted), "counted")

		read, err := c.Resources.ReadResource(c.ctx, &pb.ReadResourceRequest{Server: name, Uri: "test://note"})
		must(t, err)
		equal(t, "resource", read.Contents[0].GetText(), "a note")

		prompt, err := c.Prompts.GetPrompt(c.ctx, &pb.GetPromptRequest{Server: name, Name: "topic", Arguments: map[string]string{"of": "bees"}})
		must(t, err)
		equal(t, "prompt", prompt.Messages[0].Content.GetText(), "Tell me about bees")
	})
}

func TestGoSDKChangesItsTools(t *testing.T) {
	goSDK.each(t, func(t *testing.T, _ string, server upstream) {
		c := serve(t, server, nil)
		equal(t, "tool not yet added", c.tools()["grown"], nil)
		await := c.watch()
		c.call("grow", `{}`)
		await("the new tool", func(event *pb.ServerEvent) bool { return slices.Contains(event.GetCatalog().GetAdded(), "grown") })
		equal(t, "its answer", c.call("grown", `{"n":1}`).StructuredContentJson, `{"n":1}`)
	})
}

func TestGoSDKKilled(t *testing.T) {
	goSDK.each(t, func(t *testing.T, _ string, server upstream) {
		c := serve(t, server, nil)
		c.call("mirror", `{}`)
		server.crash()
		equal(t, "next call", c.call("mirror", `{"n":2}`).StructuredContentJson, `{"n":2}`)
		equal(t, "revision", c.server().Sessions[0].ProtocolVersion, "2026-07-28")
	})
}
