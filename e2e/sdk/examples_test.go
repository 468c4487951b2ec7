package sdk_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	for pattern, r := range map[string]runtime{"examples/python/%s.py": openaiAgents, "examples/typescript/%s.ts": node} {
		t.Run(strings.Split(pattern, "/")[1], func(t *testing.T) {
			t.Parallel()
			addr := harness.Serve(t, harness.Options{Args: []string{"--demo"}}).Addr
			model := httptest.NewServer(http.HandlerFunc(echoingModel))
			defer model.Close()
			example := func(name, want string, args ...string) string {
				cmd := r.command(t, addr, fmt.Sprintf(pattern, name), args...)
				cmd.Stdin = strings.NewReader("Ada\n")
				cmd.Env = append(cmd.Env, "OPENAI_BASE_URL="+model.URL, "OPENAI_API_KEY=unused")
				got := output(t, cmd)
				if !regexp.MustCompile("(?s)" + want).MatchString(got) {
					t.Errorf("%s printed %q, want %#q", name, got, want)
				}
				return strings.TrimSpace(got)
			}
			id := example("durable", `^\w+\n$`)
			example("agent", "The tool said hello", "Say hello.")
			example("durable", "Done after 2s", id)
			example("call", "Step 5 of 5.*Done after 1s.*Hello, Ada!.*CONNECTION_LOST")
		})
	}
}

func TestBareStubs(t *testing.T) {
	t.Parallel()
	addr := harness.Serve(t, harness.Options{Args: []string{"--demo"}}).Addr
	if got := output(t, langchain.command(t, addr, "examples/stubs/call.py")); got != "hello\n" {
		t.Errorf("got %q, want hello", got)
	}
}

// echoingModel is OpenAI's Responses API with a model that calls echo and reports its result.
func echoingModel(w http.ResponseWriter, r *http.Request) {
	var request struct{ Input []struct{ Output string } }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	item := object{"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "demo__echo", "arguments": `{"text":"hello"}`}
	if said := request.Input[len(request.Input)-1].Output; said != "" {
		item = object{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": []object{
			{"type": "output_text", "text": "The tool said " + said, "annotations": []object{}},
		}}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{"id": "resp_1", "status": "completed", "output": []object{item}})
}
