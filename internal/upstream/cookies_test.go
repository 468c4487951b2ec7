package upstream

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
)

func TestAServerCannotGrowTheJarWithoutEnd(t *testing.T) {
	for _, pattern := range []string{"c%d=1", "c%d=1; Path=/other", "c=1; Path=/other/%d"} {
		var c cookies
		from := &url.URL{Scheme: "http", Host: "shop.invalid", Path: "/mcp"}
		set := func(cookie string) { c.keep(&http.Response{Header: http.Header{"Set-Cookie": {cookie}}}, from) }
		sentTo := func(path string) string {
			header := http.Header{}
			c.addTo(header, from.ResolveReference(&url.URL{Path: path}))
			return header.Get("Cookie")
		}
		set("LB=a")
		for i := range 200 {
			set(fmt.Sprintf(pattern, i))
		}
		full := sentTo("/other/200")
		if set(fmt.Sprintf(pattern, 200)); sentTo("/other/200") != full {
			t.Errorf("%s: a full jar took a new cookie", pattern)
		}
		if set("LB=b"); sentTo("/mcp")[:4] != "LB=b" {
			t.Errorf("%s: a full jar did not update its cookie: %.20s", pattern, sentTo("/mcp"))
		}
	}
}
