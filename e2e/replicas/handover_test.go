package replicas

import (
	"sync"
	"testing"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/internal/testing/oauthtest"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

func TestOneLoginAndOneRefreshServeAllReplicas(t *testing.T) {
	mcp := mcptest.New(mcptest.Options{})
	t.Cleanup(mcp.Close)
	mail := oauthtest.Start(t, mcp)
	c := startCluster(t, "  mail: {auth: oauth, url: "+mail.URL+"}")
	read := func(replica int) error {
		_, err := c.replicas[replica].Tools.CallTool(as(t, "agent"), &pb.CallToolRequest{Server: "mail", Tool: "read"})
		return err
	}
	for i := range c.replicas {
		if err := read(i); ending(err) != "NEEDS_AUTH/NOT_STARTED" {
			t.Fatalf("replica %d before the login: %v", i, err)
		}
	}

	begun, err := c.replicas[0].Admin.BeginLogin(as(t, "agent"),
		&pb.BeginLoginRequest{Server: "mail", RedirectUri: "http://" + freeAddr(t) + "/callback"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.replicas[1].Admin.CompleteLogin(as(t, "agent"),
		&pb.CompleteLoginRequest{Server: "mail", CallbackUrl: mail.Consent(t, begun.GetAuthorizationUrl())}); err != nil {
		t.Fatal(err)
	}
	wait.Until(t, "every replica to find the token", func() bool { return read(0) == nil && read(1) == nil && read(2) == nil })

	mail.Revoke()
	var calls sync.WaitGroup
	for i := range 12 {
		calls.Go(func() {
			if err := read(i % len(c.replicas)); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	if grants := mail.Requests(oauthtest.Token); len(grants) != 2 {
		t.Errorf("want a login and one refresh, got %v", grants)
	}
}

func TestAStatelessServersQuestionIsAnsweredOnAnotherReplica(t *testing.T) {
	shop := mcptest.Start(t, mcptest.Options{Stateless: true})
	shop.Tool(`{"name":"order","inputSchema":{"type":"object"}}`, func(r *mcptest.Request) {
		if state := r.Param("requestState"); state != nil {
			r.Text(string(state))
			return
		}
		r.Result(`{"resultType":"input_required","requestState":"cart","inputRequests":{"where":{"method":"roots/list"}}}`)
	})
	c := startCluster(t, "  shop: {client_capabilities: [roots], url: "+shop.URL+"}")

	call := &pb.CallToolRequest{Server: "shop", Tool: "order", AcceptInput: true}
	asked, err := c.replicas[0].Tools.CallTool(as(t, "agent"), call)
	if err != nil {
		t.Fatal(err)
	}
	call.Continuation = &pb.Continuation{
		Token: asked.GetInputRequired().GetToken(), ResponsesJson: map[string]string{"where": `{"roots":[]}`},
	}
	reply, err := c.replicas[1].Tools.CallTool(as(t, "agent"), call)
	if content := reply.GetContent(); len(content) != 1 || content[0].GetText() != `"cart"` {
		t.Errorf("got %v, %v", reply, err)
	}
	if _, err := c.replicas[2].Tools.CallTool(as(t, "agent"), call); ending(err) != "CONTINUATION_EXPIRED/MAY_HAVE_RUN" {
		t.Errorf("a second use of the token got %v", err)
	}
}
