package servers_test

import (
	"strings"
	"testing"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

func TestEverythingUpdatesAndCompletes(t *testing.T) {
	everything.each(t, func(t *testing.T, _ string, server upstream) {
		c := serve(t, server, nil)
		asked := &pb.CompletePromptRequest{Server: name, Name: "completable-prompt", Argument: "department", Value: "E"}
		completed, err := c.Prompts.CompletePrompt(c.ctx, asked)
		must(t, err)
		equal(t, "completions", strings.Join(completed.GetCompletion().GetValues(), ","), "Engineering")

		const uri = "demo://resource/dynamic/text/1"
		watch, err := c.Resources.WatchResources(c.ctx, &pb.WatchResourcesRequest{Server: name, Uris: []string{uri}})
		must(t, err)
		await := func(match func(*pb.WatchResourcesResponse) bool) {
			t.Helper()
			for found := false; !found; {
				message, err := watch.Recv()
				must(t, err)
				found = match(message)
			}
		}
		updated := func(mayHaveMissed bool) func(*pb.WatchResourcesResponse) bool {
			return func(m *pb.WatchResourcesResponse) bool {
				return m.GetUpdated().GetUri() == uri && m.GetUpdated().GetMayHaveMissed() == mayHaveMissed
			}
		}
		await(func(m *pb.WatchResourcesResponse) bool { return m.GetStarted() != nil })
		c.call("toggle-subscriber-updates", `{}`)
		await(updated(false))

		server.crash()
		await(updated(true))
		c.call("toggle-subscriber-updates", `{}`)
		await(updated(false))
	})
}
