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
		header, page := b.get(at.String())
		if prompt := promptField.FindStringSubmatch(page); prompt != nil {
			header, page = b.post(at.String(), url.Values{"prompt": {prompt[1]}, "login": {b.name}, "password": {"any"}})
		}
		if header.Get("Location") == "" {
			b.t.Fatalf("%s is stuck at %s: %s", b.name, at, page)
		}
		if at = must(at.Parse(header.Get("Location")))(b.t); at.Host != provider {
			return at.String()
		}
	}
	b.t.Fatalf("the provider does not let %s go", b.name)
	return ""
}

func (b *browser) get(address string) (http.Header, string) {
	b.t.Helper()
	return b.send(must(http.NewRequestWithContext(b.t.Context(), http.MethodGet, address, nil))(b.t))
}

func (b *browser) post(address string, form url.Values) (http.Header, string) {
	b.t.Helper()
	request := must(http.NewRequestWithContext(b.t.Context(), http.MethodPost, address, strings.NewReader(form.Encode())))(b.t)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return b.send(request)
}

func (b *browser) send(request *http.Request) (http.Header, string) {
	b.t.Helper()
	response, err := b.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.Header, string(must(io.ReadAll(response.Body))(b.t))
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
