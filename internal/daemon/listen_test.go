package daemon

import (
	"strings"
	"testing"
)

func TestResolve(t *testing.T) {
	for _, test := range []struct {
		address     string
		allowPublic bool
		want        string
	}{
		{"127.0.0.1:1", false, "tcp 127.0.0.1:1"},
		{"[::1]:1", false, "tcp [::1]:1"},
		{"unix:a b%", false, "unix a b%"},
		{"unix:///run/s", false, "unix /run/s"},
		{":1", false, "not a loopback address"},
		{"0.0.0.0:1", false, "not a loopback address"},
		{"[::]:1", false, "not a loopback address"},
		{"0.0.0.0:1", true, "tcp 0.0.0.0:1"},
		{"127.0.0.1:70000", false, "invalid port"},
		{"127.0.0.1:", false, "neither HOST:PORT nor unix:PATH"},
		{"50051", false, "neither HOST:PORT nor unix:PATH"},
		{"unix:", false, "neither HOST:PORT nor unix:PATH"},
	} {
		var got string
		if addr, err := resolve(test.address, test.allowPublic); err != nil {
			got = err.Error()
		} else {
			got = addr.Network() + " " + addr.String()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("resolve(%q, %v) gave %q, want %q", test.address, test.allowPublic, got, test.want)
		}
	}
}
