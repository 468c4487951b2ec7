package access

import (
	"fmt"
	"strings"
	"testing"
)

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

func TestTheHeadersOfAUserHaveLimits(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a", maxUserBytes)
	for _, c := range []struct {
		user, upstream []string
		want           string
	}{
		{[]string{long}, []string{strings.Repeat("a", maxTokenBytes)}, "<nil>"},
		{[]string{"Ada L."}, nil, "<nil>"},
		{[]string{long + "a"}, nil, "toolpool-user is 257 bytes"},
		{[]string{""}, nil, "toolpool-user is 0 bytes"},
		{[]string{"ada", "bob"}, nil, "more than once"},
		{[]string{"a\tb"}, nil, "printable ASCII"},
		{[]string{"ada "}, nil, "no space at either end"},
		{nil, []string{"Bearer secret"}, "no Bearer in front"},
		{nil, []string{strings.Repeat("a", maxTokenBytes+1)}, "toolpool-credential is 16385 bytes"},
	} {
		if got := fmt.Sprint(ReadCredentials(nil, c.user, c.upstream).Malformed()); !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestACallerCannotBeNamedLikeAUsersScope(t *testing.T) {
	t.Parallel()
	if _, err := NewDirectory([]Caller{{Name: "\x008:caller:aada", Token: "t"}}, false); err == nil {
		t.Error("a name with NUL was accepted")
	}
}

func TestOnlySoManyTokensAreRemembered(t *testing.T) {
	t.Parallel()
	var tokens verifiedTokens
	for i := range maxVerified + 10 {
		tokens.add([32]byte{byte(i), byte(i >> 8)}, nil)
	}
	if len(tokens.byDigest) != maxVerified {
		t.Errorf("%d are remembered", len(tokens.byDigest))
	}
}
