package faulttest

import (
	"io"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/toolpool/toolpool/internal/testing/long"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// endless reads as one letter for ever.
type endless struct{}

var letters = strings.Repeat("x", 32<<10)

func (endless) Read(p []byte) (int, error) { return copy(p, letters), nil }

func hugeText(size int64) mcptest.Handler {
	return func(q *mcptest.Request) {
		q.Reply(io.MultiReader(
			strings.NewReader(`{"jsonrpc":"2.0","result":{"content":[{"type":"text","text":"`),
			io.LimitReader(endless{}, size),
			strings.NewReader(`"}]},"id":`+string(q.ID)+`}`)))
	}
}

func TestOddJSONIsPassedOnExactly(t *testing.T) {
	const (
		exact   = `{"z":9007199254740993,"a":5.0,"e":1e400,"html":"<&>"}`
		schema  = `{"$defs":{"id":{"maximum":18446744073709551615}},"properties":{"any":true,"id":{"$ref":"#/$defs/id"}}}`
		unknown = `{"type":"hologram","id":9007199254740993}`
	)
	each(t, everyKind, func(r *rig) {
		r.fake.Tool(`{"name":"a-odd","inputSchema":`+schema+`,"outputSchema":true}`,
			result(`{"content":[`+unknown+`,{"type":"text","text":"a`+"\xff"+`b"}],"structuredContent":`+exact+`}`))
		r.start()
		tool := r.list().GetTools()[0]
		r.equal("schemas", tool.GetInputSchemaJson()+tool.GetOutputSchemaJson(), schema+"true")
		r.equal("arguments", r.send(answered, &request{Args: args(exact)}).text(), exact)
		r.equal("arguments on several lines", strings.Join(strings.Fields(r.send(answered, &request{Args: args("{\r\n\"a\": 1\n}")}).text()), ""), `{"a":1}`)
		o := r.call(answered, "a-odd")
		r.equal("structured content", o.GetStructuredContentJson(), exact)
		r.equal("text", o.text(), "a\uFFFDb")
		r.equal("unknown block", o.GetContent()[0].GetUnknownJson(), unknown)
	})
}

func TestALargeResultIsCutAndCanBeCollectedWhole(t *testing.T) {
	const size = 5 << 20
	each(t, httpAndStdio, func(r *rig) {
		r.tool("big", hugeText(size))
		r.start()
		cut := r.send(answered, &request{Tool: "big", IdempotencyKey: "k"})
		if cut.GetTruncation().GetOriginalBytes() < size || len(cut.GetContent()) != 2 {
			r.Errorf("truncation %v in %d blocks, want the whole size, the text and a note", cut.GetTruncation(), len(cut.GetContent()))
		}
		whole := r.expect(answered, r.try(r.ctx(), &request{Tool: "big", IdempotencyKey: "k", MaxResultBytes: 2 * size}, grpc.MaxCallRecvMsgSize(2*size)))
		r.equal("bytes", len(whole.text()), size)
		r.equal("runs", r.fake.Runs("big"), 1)
	})
}

// This test is not parallel, because it counts the whole process's allocations.
func TestAHugeMessageIsRefusedInBoundedMemory(t *testing.T) {
	long.Test(t)
	const size = 64 << 20
	for name, kind := range (kinds{"http": plainHTTP, "http-stream": streamHTTP, "sse": oldSSE, "stdio": stdio}) {
		t.Run(name, func(t *testing.T) {
			r := newSerialRig(t, kind)
			r.config.MaxMessageBytes = 1 << 20
			r.tool("huge", hugeText(size))
			r.start()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			r.call(tooLarge, "huge")
			runtime.ReadMemStats(&after)
			r.atMost("bytes allocated", int(after.TotalAlloc-before.TotalAlloc), size/4)
			r.unharmed()
		})
	}
}

func TestBadInputReachesNoServer(t *testing.T) {
	r := newRig(t, stdio)
	finish := r.slowTool()
	r.start()
	end := r.running(r.ctx(), &request{Tool: "slow"})
	long := strings.Repeat("k", 257)
	for _, c := range []struct {
		req   *request
		want  verdict
		names string
	}{
		{&request{Server: "fak"}, noServer, "fak"},
		{&request{Tool: "ecko"}, noTool, "echo"},
		{&request{Args: args(`[1]`)}, invalid, "object"},
		{&request{Args: args(`null`)}, invalid, "object"},
		{&request{Args: args(`{"a":`)}, invalid, "arguments"},
		{&request{Args: args("{}\n" + `{"jsonrpc":"2.0","id":1,"method":"tools/call"}`)}, invalid, "arguments"},
		{&request{Args: args(strings.Repeat(`{"a":`, 513) + "1" + strings.Repeat("}", 513))}, invalid, "512"},
		{&request{MetaJson: `"text"`}, invalid, "meta"},
		{&request{IdempotencyKey: long}, invalid, "256"},
		{&request{SessionKey: long}, invalid, "256"},
		{&request{TurnId: long}, invalid, "256"},
	} {
		r.contains(r.send(c.want, c.req).message, c.names)
	}
	oversize := r.try(r.ctx(), &request{Args: args(`{"a":"` + strings.Repeat("x", 16<<20) + `"}`)})
	r.contains(oversize.message, "16777216")

	r.equal("sends", r.fake.Count("tools/call"), 1)
	finish()
	end(answered)
	r.unharmed()
}
