package auth

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/internal/testing/oauthtest"
)

func TestLogin(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := w.oauth(Config{})
	for range 10 {
		w.refused(w.call(source), "`toolpool login mail`")
	}
	w.equal(w.count(oauthtest.ResourceMetadata)+w.count(oauthtest.Register), 0)

	w.equal(w.login(source).Get("resource"), w.server.URL)
	w.must(w.call(source))
	for _, secret := range []string{"secret-client-1", "secret-code-2", "secret-access-3", "secret-refresh-4"} {
		w.equal(slices.Contains(w.masked, secret), true)
	}

	w.must(w.call(w.oauth(Config{}))) // after a restart
	w.equal(w.count(oauthtest.Token), 1)
}

func TestLoginAcrossReplicas(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	begins, completes, waits, stale := w.oauth(Config{}), w.oauth(Config{}), w.oauth(Config{}), w.oauth(Config{})
	w.equal(w.token(waits), "")
	w.must(completes.Complete(t.Context(), w.consent(begins)))
	w.equal(w.token(waits), w.token(completes))
	w.must(w.call(stale))

	w.server.Require("write")
	w.refused(w.call(stale), `wants the scope "write"`)
	w.login(begins)
	w.must(w.call(stale))
}

func TestChoiceOfClient(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const document = "https://client.example/toolpool.json"
	clientOf := func(config Config) string { return w.login(w.oauth(config)).Get("client_id") }

	w.equal(clientOf(Config{ClientMetadataURL: document}), "registered-1")
	w.server.Set(oauthtest.IssuerMetadata, "client_id_metadata_document_supported", true)
	w.equal(clientOf(Config{ClientMetadataURL: document}), document)
	w.equal(clientOf(Config{ClientMetadataURL: document, ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret}), oauthtest.ClientID)
	w.equal(w.count(oauthtest.Register), 1)

	w.answer(oauthtest.Register, http.StatusBadRequest, map[string]string{"error": "invalid_redirect_uri"})
	_, err := w.oauth(Config{}).Begin(t.Context(), redirectURI)
	w.refused(err, `the registration endpoint answered "invalid_redirect_uri"`)
	w.server.Set(oauthtest.IssuerMetadata, "registration_endpoint", nil)
	_, err = w.oauth(Config{}).Begin(t.Context(), redirectURI)
	w.refused(err, "registers no clients")
}

func TestChoiceOfScopes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	scopeOf := func(config Config) string { return w.login(w.oauth(config)).Get("scope") }

	w.equal(scopeOf(Config{}), "")
	w.server.Set(oauthtest.ResourceMetadata, "scopes_supported", []string{"a", "b"})
	w.equal(scopeOf(Config{}), "a b")
	w.server.Require("c") // no challenge has been seen, so Begin has to ask for one
	w.equal(scopeOf(Config{}), "c")
	w.equal(scopeOf(Config{Scopes: []string{"d"}}), "d")
	w.server.Set(oauthtest.IssuerMetadata, "scopes_supported", []string{"offline_access"})
	w.equal(scopeOf(Config{}), "c offline_access")
}

func TestStepUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.server.Require("read")
	source := w.loggedIn()
	w.server.Require("write")
	w.refused(w.call(source), `wants the scope "write", so a login is needed`)
	w.equal(w.count(oauthtest.Token), 1)

	w.server.Require("read")
	w.must(w.call(source)) // the narrow token still serves
	w.equal(w.login(w.oauth(Config{})).Get("scope"), "read write")
}

func TestAnInvalidScopeIsNotAskedForAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := w.loggedIn()
	w.server.Require("unknown")
	w.refused(w.call(source), "login is needed")
	w.server.Require()
	w.refused(source.Complete(t.Context(), w.consent(source)+"&error=invalid_scope"), "invalid_scope")
	w.equal(w.login(source).Get("scope"), "")
}

func TestBadCallbacksSpendNoCodeAndKeepTheToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := w.loggedIn()
	for want, change := range map[string]func(url.Values){
		"no state parameter":    func(q url.Values) { q.Del("state") },
		"belongs to no login":   func(q url.Values) { q.Set("state", "other") },
		"no iss parameter":      func(q url.Values) { q.Del("iss") },
		`/issuer/", not`:        func(q url.Values) { q.Set("iss", w.server.Issuer+"/") },
		`other", not`:           func(q url.Values) { q.Add("iss", "other") },
		`issuer "evil", not`:    func(q url.Values) { q.Set("iss", "evil"); q.Set("error", "secret-unbelieved") },
		"exactly one code":      func(q url.Values) { q.Del("code") },
		`"denied": "no\x1b[2J"`: func(q url.Values) { q.Set("error", "denied"); q.Set("error_description", "no\x1b[2J") },
	} {
		callback, err := url.Parse(w.consent(source))
		w.must(err)
		query := callback.Query()
		change(query)
		w.refused(source.Complete(t.Context(), redirectURI+"?"+query.Encode()), want)
	}
	w.equal(w.count(oauthtest.Token), 1)
	w.must(w.call(source))
}

func TestACallbackWorksOnceButOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := w.oauth(Config{})
	callback := w.consent(source)
	w.answer(oauthtest.Token, http.StatusServiceUnavailable, nil)
	w.outage(source.Complete(t.Context(), callback), "HTTP 503")
	w.server.On(oauthtest.Token, nil)
	w.must(source.Complete(t.Context(), " "+callback+"\n"))
	w.refused(source.Complete(t.Context(), callback), "belongs to no login")
}

func TestPendingLoginsAreBoundedInNumberAndTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		source := w.oauth(Config{})
		var callbacks []string
		for range maxPendingLogins + 1 {
			callbacks = append(callbacks, w.consent(source))
		}
		w.refused(source.Complete(t.Context(), callbacks[0]), "belongs to no login")
		w.must(source.Complete(t.Context(), callbacks[1]))
		time.Sleep(loginLifetime + time.Second)
		w.refused(source.Complete(t.Context(), callbacks[2]), "within 15 minutes")
	})
}

func TestBadRedirectURIs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, uri := range []string{"", "http://client.example/", "javascript:1", redirectURI + strings.Repeat("x", maxRedirectBytes)} {
		_, err := w.oauth(Config{}).Begin(t.Context(), uri)
		w.refused(err, "the redirect URI")
	}
	w.equal(w.count(oauthtest.MCP), 0)
}
