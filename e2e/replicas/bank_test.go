package replicas

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/status"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// heldPrefix starts the id of a payment that runs until bank.release is closed.
const heldPrefix = "held-"

// bank is the MCP server behind all replicas. Its tool "pay" is not safe to
// repeat and counts its runs by id, and "balance" is read-only.
type bank struct {
	*mcptest.Server
	release chan struct{}

	mu   sync.Mutex
	runs map[string]int
}

// receipt is what both tools answer.
type receipt struct{ ID, Replica, Session string }

func startBank(t *testing.T) *bank {
	b := &bank{Server: mcptest.Start(t, mcptest.Options{}), release: make(chan struct{}), runs: map[string]int{}}
	b.Tool(`{"name":"pay","inputSchema":{"type":"object"}}`, b.serve)
	b.Tool(`{"name":"balance","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`, b.serve)
	return b
}

func (b *bank) serve(r *mcptest.Request) {
	answer := receipt{Replica: r.HTTP.Header.Get("X-Replica"), Session: r.Session}
	if err := json.Unmarshal(r.Arguments, &answer); err != nil {
		r.ToolError(err.Error())
		return
	}
	if r.Tool == "pay" {
		b.mu.Lock()
		b.runs[answer.ID]++
		b.mu.Unlock()
		time.Sleep(20 * time.Millisecond) // so that every fault meets calls in flight
	}
	if strings.HasPrefix(answer.ID, heldPrefix) {
		select {
		case <-b.release:
		case <-r.Context().Done():
			return
		}
	}
	text, _ := json.Marshal(answer)
	r.Text(string(text))
}

func (b *bank) runsOf(id string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.runs[id]
}

func newID() string { return rand.Text() }

func request(tool, id string) *pb.CallToolRequest {
	return &pb.CallToolRequest{
		Server: "bank", Tool: tool,
		Args: &pb.CallToolRequest_ArgumentsJson{ArgumentsJson: fmt.Sprintf(`{"ID":%q}`, id)},
	}
}

// payment is a keyed call.
func payment(id string) *pb.CallToolRequest {
	call := request("pay", id)
	call.IdempotencyKey = id
	return call
}

// receiptOf returns the zero receipt for anything but a receipt.
func receiptOf(reply *pb.CallToolResponse) (r receipt) {
	if content := reply.GetContent(); len(content) == 1 {
		_ = json.Unmarshal([]byte(content[0].GetText()), &r)
	}
	return r
}

// ending names how a call ended: "result", or toolpool's reason and execution,
// or the code of an error that toolpool did not make.
func ending(err error) string {
	if err == nil {
		return "result"
	}
	for _, detail := range status.Convert(err).Details() {
		if failure, ok := detail.(*pb.CallFailure); ok {
			return strings.TrimPrefix(failure.GetReason().String(), "FAILURE_REASON_") + "/" +
				strings.TrimPrefix(failure.GetExecution().String(), "EXECUTION_")
		}
	}
	return "gRPC " + status.Code(err).String()
}
