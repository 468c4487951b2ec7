package web

import (
	"crypto/sha256"
	"encoding/base64"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestTheLoginCallbackOnlyHandsTheAnswerOn(t *testing.T) {
	t.Parallel()
	visit := func(publicURL, method, address string) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		New(nil, Options{PublicURL: publicURL}).http.Handler.ServeHTTP(answer, httptest.NewRequest(method, address, nil))
		return answer
	}
	const public, server = "http://localhost:8080", `team/<b>"a b"&`
	address := public + "/oauth/callback/" + url.PathEscape(server) + `?state=s&code="><script>`
	page := visit(public, http.MethodGet, address)
	body := page.Body.String()
	if strings.Contains(body, "<b>") || strings.Contains(body, "<script") {
		t.Errorf("text became markup in %s", body)
	}
	link := regexp.MustCompile(`href="` + public + `/#/login\?([^"]*)"`).FindStringSubmatch(body)
	if link == nil {
		t.Fatalf("no link in %s", body)
	}
	if got, _ := url.ParseQuery(html.UnescapeString(link[1])); got.Get("server") != server || got.Get("callback") != address {
		t.Errorf("the link hands on %v", got)
	}
	style := sha256.Sum256([]byte(regexp.MustCompile(`<style>(.*)</style>`).FindStringSubmatch(body)[1]))
	for name, want := range map[string]string{
		"Content-Security-Policy": "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(style[:]) + "';",
		"Cache-Control":           "no-store", "Referrer-Policy": "no-referrer",
	} {
		if got := page.Header().Get(name); !strings.HasPrefix(got, want) {
			t.Errorf("%s is %q", name, got)
		}
	}

	for want, got := range map[int]*httptest.ResponseRecorder{
		http.StatusNotFound:          visit("", http.MethodGet, address),
		http.StatusMethodNotAllowed:  visit(public, http.MethodDelete, address),
		http.StatusBadRequest:        visit(public, http.MethodGet, public+"/oauth/callback/mail"),
		http.StatusRequestURITooLong: visit(public, http.MethodGet, address+strings.Repeat("x", maxCallbackBytes)),
	} {
		if got.Code != want {
			t.Errorf("got %d, want %d: %s", got.Code, want, got.Body)
		}
	}
}
