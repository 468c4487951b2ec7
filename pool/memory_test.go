package pool

import (
	"context"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/toolpool/toolpool/internal/budget"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

var largeText = strings.Repeat("x", 4*budget.Small)

// fillBudget takes all the room for large things, until release is called.
func (b *bubble) fillBudget() (release func()) {
	hold := b.Budget().NewHold()
	hold.AwaitResult(nil, int(b.Budget().Size()))
	return hold.Release
}

func (b *bubble) withLargeTool(config ServerConfig) {
	b.tool("large", func(r *mcptest.Request) { r.Text(largeText) })
	b.reload(config)
}

func TestAResultWaitsForRoomAndIsNotTimedOutForIt(t *testing.T) {
	eachKind(t, withSessions, func(b *bubble) {
		b.withLargeTool(ServerConfig{Timeout: 10 * time.Second})
		before := b.after(0).Sessions[0].Generation
		time.AfterFunc(time.Minute, b.fillBudget())
		large := b.launch(24*time.Hour, Call{Tool: "large"})
		b.is("the large call", large().verdict(), "OK")
		b.about("its time", large().took, time.Minute)
		b.is("the session", b.after(0).Sessions[0].Generation, before)
		b.is("the bytes in use", b.Budget().Usage().Results, int64(0))
		b.about("a later timeout", b.ends("TIMEOUT MAY_HAVE_RUN", Call{Tool: "hang"}).took, 10*time.Second)
	})
}

func TestNothingKeepsAResultOnceItsCallHasEnded(t *testing.T) {
	eachKind(t, withSessions, func(b *bubble) {
		b.withLargeTool(ServerConfig{Timeout: time.Hour})
		for range 100 { // Go is in no hurry to remove a stopped timer from among many that run.
			defer time.AfterFunc(time.Minute, func() {}).Stop()
		}
		result := weak.Make(&b.ends("OK", Call{Tool: "large"}).result.JSON[0])
		synctest.Wait()
		runtime.GC()
		b.is("the result is still in memory", result.Value() != nil, false)
	})
}

// stalled is the rest of a message, which never comes.
type stalled struct{ ctx context.Context }

func (s stalled) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, io.EOF
}

func TestAResultThatStallsTimesOutThoughAnotherWaitsForItsRoom(t *testing.T) {
	beforeConnect(t, plainHTTP, func(b *bubble) {
		b.tool("stall", func(r *mcptest.Request) { r.Reply(io.MultiReader(strings.NewReader(largeText), stalled{r.Context()})) })
		b.withLargeTool(ServerConfig{Timeout: 10 * time.Second})
		stall := b.launch(time.Hour, Call{Tool: "stall"})
		requests := b.Budget().NewHold()
		defer requests.Release()
		requests.TryAdmit(int(b.Budget().Size()/4*3 - b.Budget().Usage().Results))
		large := b.launch(time.Hour, Call{Tool: "large"})
		b.is("the results that wait", b.Budget().Usage().Waiting, 1)
		b.about("the time of the stalled call", stall().took, 10*time.Second)
		b.is("the large call", large().verdict(), "OK")
	})
}

func TestAToolWithLargeResultsIsNotSentWithoutRoom(t *testing.T) {
	beforeConnect(t, plainHTTP, func(b *bubble) {
		b.withLargeTool(ServerConfig{})
		b.ends("OK", Call{Tool: "large"})
		release := b.fillBudget()
		b.contains(b.ends("OVERLOADED NOT_STARTED", Call{Tool: "large"}).failure.Message, "memory_limit")
		b.is("the time of a small call", b.ends("OK", Call{Tool: "echo"}).took, time.Duration(0))
		b.is("the runs", b.host.Runs("large"), 1)
		release()
		b.ends("OK", Call{Tool: "large"})
	})
}

func TestAKeyedCallKeepsItsBytesAfterItsRequestHasLeft(t *testing.T) {
	inBubble(t, ServerConfig{}, func(b *bubble) {
		hold := b.Budget().NewHold()
		ctx, cancel := context.WithTimeout(budget.With(context.Background(), hold), time.Second)
		defer cancel()
		hold.Admit(ctx, 1000)
		_, err := b.CallTool(ctx, Call{Server: "s", Tool: "slow", IdempotencyKey: "k"})
		hold.Release()
		b.is("the request has left", err != nil, true)
		b.is("the bytes while it runs", b.Budget().Usage().Work, int64(1000))
		b.after(time.Minute)
		b.is("the bytes afterwards", b.Budget().Usage().Work, int64(0))
	})
}
