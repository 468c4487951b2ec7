package access

import "testing"

func identify(t *testing.T, c Caller) Principal {
	t.Helper()
	c.Name, c.Token = "agent", "secret"
	directory, err := NewDirectory([]Caller{c}, false)
	if err != nil {
		t.Fatal(err)
	}
	return directory.Identify(Credentials{Authorization: "bEARER secret"})
}

func TestGlobsCopeWithSlashesInNames(t *testing.T) {
	t.Parallel()
	who := identify(t, Caller{Tools: []string{"acme/files/read_*", "git/repo/*", "*/ping"}})
	for at, want := range map[[2]string]bool{
		{"acme/files", "read_all"}: true, {"git", "repo/log"}: true, {"x/y", "ping"}: true,
		{"acme/files", "write"}: false, {"git", "log"}: false, {"x", "drop/ping"}: false,
	} {
		if who.MayCall(at[0], at[1]) != want {
			t.Errorf("MayCall(%q) is not %v", at, want)
		}
	}
}

func TestOnlyAnUnrestrictedCallerWithNilToolsHasEverything(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name string
		who  Principal
		want bool
	}{
		{"nil", identify(t, Caller{}), true},
		{"empty", identify(t, Caller{Tools: []string{}}), false},
		{"nil and restricted", identify(t, Caller{Restricted: true}), false},
		{"the zero principal", Principal{}, false},
	} {
		for i, got := range []bool{c.who.Unrestricted(), c.who.MayCall("a", "t"), c.who.HasAllOf("a"), c.who.Names("a"), c.who.Reaches("a")} {
			if got != c.want {
				t.Errorf("%s: answer %d is %v", c.name, i, got)
			}
		}
	}
}
