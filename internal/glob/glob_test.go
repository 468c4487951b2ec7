package glob

import "testing"

func TestMatch(t *testing.T) {
	for _, test := range []struct {
		pattern, name string
		want          bool
	}{
		{"*delete*", "repo/delete_branch", true},
		{"read_?", "read_a", true},
		{"files/*", "files/read", true},
		{"files/*", "mail/read", false},
		{"read", "read_file", false},
		{"[", "[", false},
	} {
		if got := Match(test.pattern, test.name); got != test.want {
			t.Errorf("Match(%q, %q) = %v", test.pattern, test.name, got)
		}
	}
	if Valid("a[") || !Valid("a[bc]*") {
		t.Error("Valid is wrong about brackets")
	}
}
