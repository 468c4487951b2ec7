package faulttest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
	"github.com/toolpool/toolpool/pool"
)

// useTokenFile has toolpool read its token, at first "first", from a file.
func (r *rig) useTokenFile() (rotate func(token string)) {
	path := filepath.Join(r.TempDir(), "token")
	r.config.Auth = pool.AuthConfig{Kind: "token_file", TokenFile: path}
	rotate = func(token string) {
		r.must(os.WriteFile(path+".new", []byte(token+"\n"), 0o600))
		r.must(os.Rename(path+".new", path))
	}
	rotate("first")
	return rotate
}

// demand serves the requests that carry token, and gives the rest to refuse.
func demand(token string, refuse mcptest.Handler) mcptest.Handler {
	return func(q *mcptest.Request) {
		if q.HTTP.Header.Get("Authorization") == "Bearer "+token {
			q.Serve()
		} else {
			refuse(q)
		}
	}
}

const printTokenFlag = "-faulttest.token"

// printToken is this binary as a token command. It notes each run in a file,
// and prints "token-1", "token-2" and so on.
func printToken(path string) {
	runs, _ := os.ReadFile(path)
	if err := os.WriteFile(path, append(runs, '.'), 0o600); err == nil {
		fmt.Printf("token-%d\n", len(runs)+1)
	}
}

func TestA401UnderParallelCallsCausesOneRefresh(t *testing.T) {
	each(t, overHTTP, func(r *rig) {
		self, err := os.Executable()
		r.must(err)
		runs := filepath.Join(r.TempDir(), "runs")
		r.config.Auth = pool.AuthConfig{Kind: "token_command", TokenCommand: []string{self, printTokenFlag, runs}}
		// The resend after a refresh is outside max_attempts.
		r.config.MaxAttempts = 1
		r.start()
		refuse, open := gate(httpStatus(401, ""))
		r.fake.On("tools/call", demand("token-2", refuse))
		wait := r.crowd(20, answered, "echo")
		r.untilCount("tools/call", 20)
		open()
		wait()

		noted, err := os.ReadFile(runs)
		r.must(err)
		r.equal("runs of the command", len(noted), 2)
		r.equal("sends", r.fake.Count("tools/call"), 40)
		r.equal("runs", r.fake.Runs("echo"), 20)
		r.equal("handshakes", r.fake.Handshakes(), 2)
	})
}

func TestRefusedCredentialsAreNoStrikeAndNotForEver(t *testing.T) {
	each(t, overHTTP, func(r *rig) {
		rotate := r.useTokenFile()
		r.start()
		r.fake.On("*", demand("right", httpStatus(401, "")))
		rotate("wrong")
		r.crowd(5, needsAuth, "echo")()
		r.untilState("NEEDS_AUTH")
		r.breaker("CLOSED", 0)

		rotate("right")
		r.until("a call works", func() bool { return r.try(r.ctx(), &request{}).verdict == answered })
		r.equal("runs", r.fake.Runs("echo"), 1)
	})
}

func TestA401OnAHandshakeRefreshesTheToken(t *testing.T) {
	each(t, overHTTP, func(r *rig) {
		rotate := r.useTokenFile()
		r.start()
		rotate("second")
		r.fake.On("*", demand("second", httpStatus(401, "")))
		r.reconnect()
		r.awaitN(2, "session READY")
		r.call(answered, "echo")
		r.equal("events", r.history("server NEEDS_AUTH"), "[]")
	})
}

func TestA401WithoutCredentialsNamesTheSetting(t *testing.T) {
	r := newRig(t, plainHTTP)
	r.fake.On("*", httpStatus(401, ""))
	r.configure()
	r.untilState("NEEDS_AUTH")
	r.contains(r.status().GetLastError(), "has no `auth` or `headers` set", "401")
}
