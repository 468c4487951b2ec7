package config

import (
	"strings"
	"testing"

	"github.com/toolpool/toolpool/pool"
)

func TestSeveralURLs(t *testing.T) {
	t.Parallel()
	file := loadYAML(t, `mcp_servers:
  two: {url: [http://a/mcp, http://b/mcp], balance: Failover}
  one: {url: [http://a/mcp], resolve: all}`)
	wantProblems(t, file)
	two, one := file.Pool.Servers["two"], file.Pool.Servers["one"]
	equal(t, []any{two.URL, two.URLs, two.Balance}, []any{"", []string{"http://a/mcp", "http://b/mcp"}, pool.BalanceFailover})
	equal(t, []any{one.URL, one.URLs, one.ResolveAll}, []any{"http://a/mcp", []string(nil), true})
}

func TestMistakesAboutEndpointsAreNamed(t *testing.T) {
	t.Parallel()
	for entry, want := range map[string]string{
		`{url: [http://a/, http://a/]}`:              "each URL once",
		`{url: [http://a/, b]}`:                      "starts with http://",
		`{url: [http://a/, http://b/], auth: oauth}`: "for one URL",
		`{url: http://a/, balance: random}`:          "least_busy or failover",
		`{url: http://a/, resolve: true}`:            "all or one",
	} {
		if problem := loadYAML(t, "mcp_servers: {s: "+entry+"}").Pool.Servers["s"].Problem; !strings.Contains(problem, want) {
			t.Errorf("%s: got %q, want %q", entry, problem, want)
		}
	}
}
