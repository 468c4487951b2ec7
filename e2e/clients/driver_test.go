package clients_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/toolpool/toolpool/e2e/internal/harness"
)

// reply is what a client made of a call.
type reply struct {
	Tools    []string
	Progress []float64
	Result   struct {
		Content [1]struct{ Text string }
		IsError bool
		Meta    map[string]any `json:"_meta"`
	}
	Error struct {
		Code    int
		Message string
		Data    struct {
			Reason, Execution string
			CallID            string `json:"call_id"`
		}
	}
}

func (r reply) text() string { return r.Result.Content[0].Text + r.Error.Message }

// client makes a call with these params, and stays connected in between.
type client struct {
	tools []string
	call  func(params string) reply
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// script runs one of the programs in testdata, which has to end cleanly with its input.
func script(t *testing.T, command ...string) client {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "CLIENTS="+harness.Path(".tools/clients"))
	in, err := cmd.StdinPipe()
	must(t, err)
	out, written, err := os.Pipe()
	must(t, err)
	cmd.Stdout = written
	process := harness.Run(t, cmd)
	go func() {
		<-process.Done()
		_ = written.Close()
	}()
	t.Cleanup(func() {
		defer out.Close()
		must(t, in.Close())
		select {
		case <-process.Done():
		case <-time.After(harness.Patience):
			t.Error("the client did not end with its input")
		}
	})
	lines := bufio.NewReader(out)
	next := func() (r reply) {
		t.Helper()
		must(t, out.SetReadDeadline(time.Now().Add(harness.Patience)))
		line, err := lines.ReadBytes('\n')
		must(t, err)
		must(t, json.Unmarshal(line, &r))
		return r
	}
	return client{next().Tools, func(params string) reply {
		t.Helper()
		_, err := io.WriteString(in, params+"\n")
		must(t, err)
		return next()
	}}
}

// curl makes no handshake, and accepts no event stream.
func curl(t *testing.T, url string) client {
	post := func(method, params string, into any) {
		t.Helper()
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)
		output, err := exec.Command("curl", "--silent", "--fail", "--noproxy", "*", "-H", "Content-Type: application/json", "-d", body, url).Output()
		must(t, err)
		must(t, json.NewDecoder(bytes.NewReader(output)).Decode(into))
	}
	var list struct {
		Result struct{ Tools []struct{ Name string } }
	}
	post("tools/list", "{}", &list)
	c := client{call: func(params string) (r reply) {
		post("tools/call", params, &r)
		return r
	}}
	for _, tool := range list.Result.Tools {
		c.tools = append(c.tools, tool.Name)
	}
	return c
}
