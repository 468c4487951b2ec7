package gateway

import (
	"testing"
)

func FuzzPageToken(f *testing.F) {
	f.Add("", "", "")
	f.Add("files", "read", "junk")
	f.Add("a\"/\xff", "\"\x00", Position{"a", "b"}.Token())
	f.Fuzz(func(t *testing.T, server, tool, token string) {
		want := Position{server, tool}
		if got, ok := parsePageToken(want.Token()); !ok || got != want {
			t.Errorf("%q came back as %q", want, got)
		}
		if got, ok := parsePageToken(token); ok && token != "" && got.Token() != token {
			t.Errorf("%q was taken for %q", token, got.Token())
		}
	})
}
