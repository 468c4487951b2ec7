package upstream

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
)

// maxCookies bounds the different cookies that one session ever accepts.
const maxCookies = 50

// cookies are those of one session, which a load balancer may pin by them. Most
// servers set none, so the jar is made for the first.
type cookies struct {
	jar atomic.Pointer[cookiejar.Jar]

	mu sync.Mutex
	// held is kept here because a jar has no limit and cannot list what it holds.
	held map[cookieKey]bool
}

type cookieKey struct{ name, domain, path string }

func (c *cookies) keep(response *http.Response, from *url.URL) { c.add(response.Cookies(), from) }

func (c *cookies) add(set []*http.Cookie, from *url.URL) {
	if len(set) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		jar, _ := cookiejar.New(nil) // It never fails.
		c.jar.Store(jar)
		c.held = map[cookieKey]bool{}
	}
	c.jar.Load().SetCookies(from, slices.DeleteFunc(set, func(cookie *http.Cookie) bool {
		key := cookieKey{cookie.Name, cookie.Domain, cookie.Path}
		if len(c.held) < maxCookies {
			c.held[key] = true
		}
		return !c.held[key]
	}))
}

func (c *cookies) addTo(header http.Header, to *url.URL) {
	if jar := c.jar.Load(); jar != nil {
		for _, cookie := range jar.Cookies(to) {
			(&http.Request{Header: header}).AddCookie(cookie)
		}
	}
}
