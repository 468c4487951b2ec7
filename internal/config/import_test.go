package config

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/toolpool/toolpool/pool"
)

func TestImport(t *testing.T) {
	t.Parallel()
	path := write(t,
		"main.yaml", "defaults: {max_queue: 7, timeout: 1, env_file: shared.env}\nimport: [team/team.yaml, {path: other.json, dialect: cline}]",
		"shared.env", "A=1",
		"team/team.yaml", "listen: :1\ndefaults: {timeout: 2}\nimport: ../same.json\nmcp_servers: {team: {command: ./run}}",
		"same.json", `{"mcpServers": {"same": {"url": "http://h", "timeout": 3}}}`,
		"other.json", `{"mcpServers": {"other": {"url": "http://h", "timeout": 1000}, "same": {"url": "http://h", "timeout": 3}}}`)
	dir := filepath.Dir(path)
	file := load(t, path)
	equal(t, file.Pool.Servers, map[string]pool.ServerConfig{
		"team": {
			Command: filepath.Join(dir, "team", "run"), Dir: filepath.Join(dir, "team"), Env: map[string]string{"A": "1"},
			MaxQueue: 7, Timeout: 2 * time.Second,
		},
		"same":  {URL: "http://h", MaxQueue: 7, Timeout: 3 * time.Second},
		"other": {URL: "http://h", MaxQueue: 7, Timeout: 1000 * time.Second},
	})
	wantProblems(t, file, "warning 1: listen: has no effect in an imported file", "warning 1: mcpServers.same: repeats the server at")
	equal(t, file.Listen, "")
	equal(t, len(file.Sources), 5)
}

func TestImportMistakes(t *testing.T) {
	t.Parallel()
	refused(t, write(t, "a.yaml", "import: a.yaml"), "a.yaml:1: import: the imports form a cycle")
	refused(t, write(t, "a.yaml", "import: [b.yaml]", "b.yaml", "\nimport: ./a.yaml"), "b.yaml:2: import: the imports form a cycle")
	refused(t, write(t, "a.yaml", "import: gone.json"), "a.yaml:1: import: ", "gone.json: ")
	refused(t, write(t, "a.yaml", "import: ."), "not a regular file")
	refused(t, write(t, "a.yaml", "import: b.json", "b.json", "{\n]"), "a.yaml:1: import: ", "b.json:2: invalid JSON")
	refused(t, write(t, "a.yaml", "import: {dialect: zed}"), "expected a path, or a map")
	refused(t, write(t, "a.yaml", "import: {path: b, dialect: emacs}"), "import.dialect: unknown dialect")
	refused(t, write(t, "a.yaml", "import: b.yaml", "b.yaml", "callers: {c: {token: t}}"), "callers: expected in the main file")

	var chain []string
	for i := range maxFiles + 1 {
		chain = append(chain, fmt.Sprintf("%d.yaml", i), fmt.Sprintf("import: %d.yaml", i+1))
	}
	refused(t, write(t, chain...), "over the limit of 256 files")

	file := load(t, write(t, "a.yaml", "import: [b.json, b.json]\nmcp_servers: {s: {command: x}}", "b.json", `{"servers": {"s": {"command": "y"}}}`))
	wantProblems(t, file, "error 1: servers.s: expected a name of its own", "warning 1: import[1]: the file has been imported already")
}
