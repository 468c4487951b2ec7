package replicas

import (
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

const tooLate = "NOT_AWAITING_APPROVAL/MAY_HAVE_RUN"

// startGuarded adds the server "vault", which is the bank with approval for its tool "pay".
func startGuarded(t *testing.T) (*cluster, *bank) {
	vault := startBank(t)
	return startCluster(t, "  vault: {tools: {require_approval: destructive}, url: "+vault.URL+"}"), vault
}

func atVault(call *pb.CallToolRequest) *pb.CallToolRequest {
	call.Server = "vault"
	return call
}

func (c *cluster) calls(replica int) pb.CallServiceClient {
	return pb.NewCallServiceClient(c.replicas[replica].Conn)
}

// awaitWaiting returns the id of the payment that waits, as an approver finds it on a replica.
func (c *cluster) awaitWaiting(replica int, payment string) (id string) {
	c.t.Helper()
	ctx := as(c.t, "ann")
	wait.Until(c.t, "the call to be listed", func() bool {
		listed, _ := c.calls(replica).ListCalls(ctx, &pb.ListCallsRequest{State: pb.CallState_CALL_STATE_AWAITING_APPROVAL})
		for _, call := range listed.GetCalls() {
			shown, _ := c.calls(replica).GetCall(ctx, &pb.GetCallRequest{Ref: &pb.GetCallRequest_Id{Id: call.Id}})
			if strings.Contains(shown.GetCall().GetApproval().GetArgumentsJson(), payment) {
				id = call.Id
			}
		}
		return id != ""
	})
	return id
}

func (c *cluster) decide(replica int, approver, id string, approve bool) string {
	_, err := c.calls(replica).DecideCall(as(c.t, approver), &pb.DecideCallRequest{Id: id, Approve: approve})
	return ending(err)
}

func TestOfTwoDecisionsOnTwoReplicasExactlyOneWins(t *testing.T) {
	c, vault := startGuarded(t)
	wins := map[string]int{}
	for round := range 24 {
		paid, bobApproves := newID(), round%4 == 0
		var outcome, ann, bob string
		var all sync.WaitGroup
		all.Go(func() {
			_, err := c.replicas[round%3].Tools.CallTool(as(t, "agent"), atVault(payment(paid)))
			outcome = ending(err)
		})
		id := c.awaitWaiting(0, paid)
		all.Go(func() { ann = c.decide(0, "ann", id, true) })
		all.Go(func() { bob = c.decide(1, "bob", id, bobApproves) })
		all.Wait()

		want, runs := "result", 1
		if bob == "result" && !bobApproves {
			want, runs = "APPROVAL_DENIED/NOT_STARTED", 0
		}
		if both := ann + bob; both != "result"+tooLate && both != tooLate+"result" || outcome != want || vault.runsOf(paid) != runs {
			t.Errorf("ann got %s, bob %s and the caller %s, after %d runs", ann, bob, outcome, vault.runsOf(paid))
		}
		wins[outcome]++
	}
	t.Log(wins)
}

func TestASurvivorDecidesTheCallsOfAKilledReplica(t *testing.T) {
	c, vault := startGuarded(t)
	keyed, unkeyed := newID(), newID()
	var requests sync.WaitGroup
	for _, call := range []*pb.CallToolRequest{payment(keyed), request("pay", unkeyed)} {
		requests.Go(func() { _, _ = c.replicas[0].Tools.CallTool(as(t, "agent"), atVault(call)) })
	}
	kept, withdrawn := c.awaitWaiting(1, keyed), c.awaitWaiting(1, unkeyed)
	c.replicas[0].Kill()
	_ = c.replicas[0].Stop() // It reports the kill.
	requests.Wait()

	for id, want := range map[string]string{kept: "result", withdrawn: tooLate} {
		requests.Go(func() {
			got := c.decide(1, "ann", id, true)
			if strings.HasPrefix(got, "STORE_UNAVAILABLE") { // On a slow machine the adoption outlasts one wait.
				got = c.decide(1, "ann", id, true)
			}
			if got != want {
				t.Errorf("the approval got %s, want %s", got, want)
			}
		})
	}
	requests.Wait()
	for id, want := range map[string]pb.CallState{kept: pb.CallState_CALL_STATE_COMPLETED, withdrawn: pb.CallState_CALL_STATE_CANCELLED} {
		ended, err := c.calls(2).GetCall(as(t, "agent"), &pb.GetCallRequest{Ref: &pb.GetCallRequest_Id{Id: id}, Wait: durationpb.New(harness.Patience)})
		if ended.GetCall().GetState() != want {
			t.Errorf("got %v, %v; want %s", ended, err, want)
		}
	}
	if vault.runsOf(keyed) != 1 || vault.runsOf(unkeyed) != 0 {
		t.Errorf("the call with a key ran %d times, and the one without %d", vault.runsOf(keyed), vault.runsOf(unkeyed))
	}
}
