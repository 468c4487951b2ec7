package redact

import (
	"fmt"
	"strings"
	"testing"
)

func TestKeysInSettingsAreMasked(t *testing.T) {
	var r Redactor
	r.Set(Find("https://me:hunter2@example.test/s/inthepath123/mcp?key=q1w2&other=inthequery",
		map[string]string{"Authorization": "Bearer header/key+1", "X-Mode": "fast"},
		[]string{"-y", "@scope/package", "dist/index.js", "--token", "t0k3n", "--db=postgres://u:dbsecret@db/x", "positionalkey"},
		map[string]string{"API_KEY": "e\"nv", "DEBUG": "1", "PEM": "first line\nsecond line"}))
	for _, secret := range []string{
		"hunter2", "inthepath123", "q1w2", "inthequery", "header/key+1", "header%2Fkey%2B1", "t0k3n", "dbsecret",
		"positionalkey", `e"nv`, `e\"nv`, "second line",
	} {
		if got := r.Text("saw " + secret + "."); got != "saw "+Mask+"." {
			t.Errorf("%s: got %q", secret, got)
		}
	}
	const ordinary = "1 fast try of @scope/package and dist/index.js at example.test/mcp"
	if got := r.Text(ordinary); got != ordinary {
		t.Errorf("got %q", got)
	}
}

func TestOverlappingSecretsLeaveNothing(t *testing.T) {
	var r Redactor
	r.Set([]string{"abcdef", "defghi"})
	if got := r.Text("<abcdefghi>"); got != "<"+Mask+">" {
		t.Errorf("got %q", got)
	}
}

func TestReplacedAndLearnedSecretsAreRememberedWithinABound(t *testing.T) {
	var r Redactor
	r.Set([]string{"old-secret"})
	r.Set([]string{"new-secret"})
	if got := r.Text("old-secret new-secret"); strings.Contains(got, "secret") {
		t.Errorf("got %q", got)
	}
	for i := range 1000 {
		r.Learn(fmt.Sprint("token-", i))
	}
	if got := r.Text("token-999 new-secret"); got != Mask+" "+Mask || len(r.learned) > maxLearned {
		t.Errorf("got %q with %d learned", got, len(r.learned))
	}
}
