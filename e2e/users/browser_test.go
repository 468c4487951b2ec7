package users_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/e2e/internal/harness"
)

// browser is one person at oidc-provider's own pages for signing in and consenting.
type browser struct {
	t    *testing.T
	name string
	http.Client
}

func newBrowser(t *testing.T, name string) *browser {
	b := &browser{t: t, name: name}
	b.Jar, b.Timeout = must(cookiejar.New(nil))(t), harness.Patience
	b.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return b
}

var promptField = regexp.MustCompile(`name="prompt" value="(\w+)"`)

// authorize goes through the provider's pages, and returns the address that it then
// sends the browser to. It does not go there.
func (b *browser) authorize(address string) string {
	b.t.Helper()
	at := must(url.Parse(address))(b.t)
	provider := at.Host
	for range 10 {
		response, page := b.read(b.Get(at.String()))
		if prompt := promptField.FindStringSubmatch(page); prompt != nil {
			response, page = b.read(b.PostForm(at.String(), url.Values{"prompt": {prompt[1]}, "login": {b.name}, "password": {"any"}}))
		}
		var err error
		if at, err = response.Location(); err != nil {
			b.t.Fatalf("%s is stuck at %s: %s", b.name, response.Request.URL, page)
		}
		if at.Host != provider {
			return at.String()
		}
	}
	b.t.Fatalf("the provider does not let %s go", b.name)
	return ""
}

func (b *browser) read(response *http.Response, err error) (*http.Response, string) {
	b.t.Helper()
	defer must(response, err)(b.t).Body.Close()
	var page strings.Builder
	must(io.Copy(&page, response.Body))(b.t)
	return response, page.String()
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
