// Package examples_test runs the Python and TypeScript examples against the
// built binary.
package examples_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
)

// example is the command that runs one.
type example []string

var (
	python     = example{harness.Path(".tools/python/bin/python"), harness.Path("examples/python/main.py")}
	typescript = example{"node", harness.Path("examples/typescript/build/main.js")}
)

// line is one line of an example's output.
type line struct {
	Name        string
	InputSchema struct{ Required []string } `json:"input_schema"`

	Outcome, Text, Question string
	Replayed                bool
	Progress, Total         float64

	Snapshot    []string
	HistoryLost bool        `json:"history_lost"`
	Sequence    json.Number // Python quotes it
}

func both(t *testing.T, test func(*testing.T, example)) {
	t.Parallel()
	for name, e := range map[string]example{"python": python, "typescript": typescript} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, e)
		})
	}
}

func (e example) command(addr string, args ...string) *exec.Cmd {
	cmd := exec.Command(e[0], append([]string{e[1]}, args...)...)
	cmd.Env = append(os.Environ(), "TOOLPOOL_ADDR="+addr)
	return cmd
}

// start runs cmd. The function that it returns waits for its output.
func start(t *testing.T, cmd *exec.Cmd) (wait func() []line) {
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	process := harness.Run(t, cmd)
	return func() []line {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
		defer cancel()
		must(t, process.Wait(ctx))
		return parse(t, stdout.String())
	}
}

func (e example) run(t *testing.T, addr string, args ...string) []line {
	t.Helper()
	return start(t, e.command(addr, args...))()
}

func parse(t *testing.T, output string) []line {
	t.Helper()
	var lines []line
	for text := range strings.Lines(output) {
		var l line
		must(t, json.Unmarshal([]byte(text), &l))
		lines = append(lines, l)
	}
	if len(lines) == 0 {
		t.Fatal("the example printed nothing")
	}
	return lines
}

func wantOutcome(t *testing.T, lines []line, outcome, text string) {
	t.Helper()
	if last := lines[len(lines)-1]; last.Outcome != outcome || !strings.Contains(last.Text, text) {
		t.Errorf("got %s %q, want %s with %q", last.Outcome, last.Text, outcome, text)
	}
}

func serveDemo(t *testing.T) *harness.Toolpool {
	return harness.Serve(t, harness.Options{Args: []string{"--demo"}})
}

// serveEverything serves server-everything, under a name that LLM APIs refuse.
func serveEverything(t *testing.T) *harness.Toolpool {
	config, err := json.Marshal(map[string]any{"mcp_servers": map[string]any{everything: map[string]any{
		"command": "node", "args": []string{harness.ReferenceServer("everything")}, "ready_wait": harness.Patience.String(),
	}}})
	must(t, err)
	return harness.Serve(t, harness.Options{Config: string(config)})
}

const everything = "every.thing"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
