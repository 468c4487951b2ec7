package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestOnlyBreakingChangesFail(t *testing.T) {
	const (
		caller    = "type Caller struct{ Name string }; func (Caller) Admin() bool { return false };"
		alias     = `import "m/internal/access"; type Caller = access.Principal;`
		principal = "type Principal struct{ Name string }; func (Principal) Admin() bool { return false };"
		serve     = "func Serve([]Caller) {};"
	)
	old := module(t, caller+serve, "")
	for name, c := range map[string]struct{ public, internal, want string }{
		"an addition":               {caller + serve + "func More() {}", "", ""},
		"a move behind an alias":    {alias + serve, principal, ""},
		"a function is gone":        {caller, "", "Serve: removed"},
		"a moved type lost a field": {alias + serve, strings.Replace(principal, "Name", "ID", 1), "Caller.Name: removed"},
		"it lost a method":          {alias + serve, "type Principal struct{ Name string }", "Admin: removed"},
	} {
		err := compare(old, module(t, c.public, c.internal), []string{"./server"})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func module(t *testing.T, public, internal string) (dir string) {
	dir = t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"go.mod":                    {Data: []byte("module m\ngo 1.26\n")},
		"server/server.go":          {Data: []byte("package server;" + public)},
		"internal/access/access.go": {Data: []byte("package access;" + internal)},
	}); err != nil {
		t.Fatal(err)
	}
	return dir
}
