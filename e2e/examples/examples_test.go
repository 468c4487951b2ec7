package examples_test

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

func TestOutcomes(t *testing.T) {
	both(t, func(t *testing.T, e example) {
		addr := serveDemo(t).Addr
		wantOutcome(t, e.run(t, addr, "call", "demo", "echo", `{"text":"héllo"}`), "OK", "héllo")
		wantOutcome(t, e.run(t, addr, "call", "demo", "fail", `{}`), "TOOL_ERROR", "")
		wantOutcome(t, e.run(t, addr, "call", "demo", "ecko", `{}`), "NOT_STARTED", "echo")
		wantOutcome(t, e.run(t, addr, "stream", "demo", "ecko", `{}`), "NOT_STARTED", "echo")
		wantOutcome(t, e.run(t, addr, "call", "demo", "crash", `{}`), "MAY_HAVE_RUN", "demo")
		wantOutcome(t, e.run(t, addr, "call", "demo", "echo", `{"text":"again"}`), "OK", "again")
	})
}

func TestRealServer(t *testing.T) {
	both(t, func(t *testing.T, e example) {
		addr := serveEverything(t).Addr

		accepted := regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
		var sum line
		for _, tool := range e.run(t, addr, "tools") {
			if !accepted.MatchString(tool.Name) {
				t.Errorf("an LLM API would refuse the name %q", tool.Name)
			}
			if strings.HasPrefix(tool.Name, "every_thing__get-sum_") {
				sum = tool
			}
		}
		if !slices.Equal(sum.InputSchema.Required, []string{"a", "b"}) {
			t.Errorf("get-sum: got %+v, want its schema", sum)
		}

		wantOutcome(t, e.run(t, addr, "call", everything, "get-sum", `{"a":2,"b":3}`), "OK", "is 5")

		lines := e.run(t, addr, "stream", everything, "trigger-long-running-operation", `{"duration":0.2,"steps":2}`)
		wantOutcome(t, lines, "OK", "completed")
		if len(lines) != 3 || lines[0].Progress != 1 || lines[1].Progress != 2 || lines[1].Total != 2 {
			t.Errorf("got %+v, want two steps of progress and a result", lines)
		}
	})
}

func TestRetryCollectsTheFirstRun(t *testing.T) {
	both(t, func(t *testing.T, e example) {
		tp := serveDemo(t)
		network := newLink(t, tp.Addr)
		finish := start(t, e.command(network.addr, "call", "demo", "slow", `{"seconds":5}`))
		wait.Until(t, "the tool to run", func() bool {
			return slices.ContainsFunc(demo(t, tp).Server.Sessions, func(s *pb.Session) bool { return s.InFlight > 0 })
		})
		network.route(tp.Addr)

		lines := finish()
		wantOutcome(t, lines, "OK", "")
		if !lines[0].Replayed {
			t.Error("the result is not a replay of the first run")
		}
	})
}

func TestWatchResumes(t *testing.T) {
	both(t, func(t *testing.T, e example) {
		tp := serveDemo(t)
		network := newLink(t, tp.Addr)
		var stdout bytes.Buffer
		cmd := e.command(network.addr, "watch")
		cmd.Stdout = &stdout
		watch := harness.Run(t, cmd)
		watch.MustExpect(t, `"snapshot"`)
		awaitEvent := func(sequence uint64) { watch.MustExpect(t, fmt.Sprintf(`"sequence": ?"?%d"?,.*\n`, sequence)) }

		awaitEvent(crash(t, tp))
		network.route("")
		missed := crash(t, tp)
		network.route(tp.Addr)
		awaitEvent(missed)

		network.route(serveDemo(t).Addr)
		watch.MustExpect(t, `"history_lost": ?true}\n`)
		watch.Kill()

		lines := parse(t, stdout.String())
		moved := slices.IndexFunc(lines, func(l line) bool { return l.HistoryLost })
		events := lines[1:moved]
		first, err := events[0].Sequence.Int64()
		must(t, err)
		for i, event := range events {
			if want := fmt.Sprint(first + int64(i)); event.Sequence.String() != want {
				t.Fatalf("got %+v, want event %s: none lost, none twice and no snapshot between", event, want)
			}
		}
	})
}

func TestPythonAnswersQuestions(t *testing.T) {
	t.Parallel()
	cmd := python.command(serveDemo(t).Addr, "call", "demo", "ask", `{}`)
	cmd.Stdin = strings.NewReader("Ada\n")
	lines := start(t, cmd)()
	wantOutcome(t, lines, "OK", "Ada")
	if lines[0].Question == "" {
		t.Errorf("got %+v, want a question first", lines)
	}
}

// crash makes the demo server exit, and returns the sequence of the latest
// event once the server is back.
func crash(t *testing.T, tp *harness.Toolpool) uint64 {
	if _, err := tp.Tools.CallTool(t.Context(), &pb.CallToolRequest{Server: "demo", Tool: "crash"}); err == nil {
		t.Fatal("the demo server did not crash")
	}
	_, err := tp.Tools.CallTool(t.Context(), &pb.CallToolRequest{Server: "demo", Tool: "fail"})
	must(t, err)
	events := demo(t, tp).RecentEvents
	return events[len(events)-1].Sequence
}

func demo(t *testing.T, tp *harness.Toolpool) *pb.GetServerResponse {
	reply, err := tp.Tools.GetServer(t.Context(), &pb.GetServerRequest{Name: "demo"})
	must(t, err)
	return reply
}
