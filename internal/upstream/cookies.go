package upstream

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"sync/atomic"
)

const maxCookies = 50

// cookies are those of one session, which a load balancer may pin by them. Most
// servers set none, so the jar is made for the first.
type cookies struct{ jar atomic.Pointer[cookiejar.Jar] }

func (c *cookies) keep(response *http.Response, from *url.URL) {
	set := response.Cookies()
	if len(set) == 0 {
		return
	}
	if c.jar.Load() == nil {
		jar, _ := cookiejar.New(nil) // It never fails.
		c.jar.CompareAndSwap(nil, jar)
	}
	// A server that invents names must not grow the jar without end.
	jar := c.jar.Load()
	if held := jar.Cookies(from); len(held) >= maxCookies {
		set = slices.DeleteFunc(set, func(cookie *http.Cookie) bool {
			return !slices.ContainsFunc(held, func(other *http.Cookie) bool { return other.Name == cookie.Name })
		})
	}
	jar.SetCookies(from, set[:min(len(set), maxCookies)])
}

func (c *cookies) addTo(header http.Header, to *url.URL) {
	if jar := c.jar.Load(); jar != nil {
		for _, cookie := range jar.Cookies(to) {
			(&http.Request{Header: header}).AddCookie(cookie)
		}
	}
}
