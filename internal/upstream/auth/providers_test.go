package auth

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/internal/testing/oauthtest"
)

func TestExtraAuthorizationParameters(t *testing.T) {
	t.Parallel()
	w := newBubbleWorld(t)
	w.server.Set(oauthtest.IssuerMetadata, "scopes_supported", []string{"offline_access"})
	asked := w.login(w.oauth(Config{
		Scopes:              []string{"mail"},
		AuthorizationParams: map[string]string{"access_type": "offline", "prompt": "select_account consent", "hint": "a&state=b"},
	}))
	w.equal(asked.Get("access_type"), "offline")
	w.equal(strings.Join(asked["prompt"], ","), "select_account consent")
	w.equal(asked.Get("hint"), "a&state=b")

	for want, params := range map[string]map[string]string{
		"cannot set redirect_uri":          {"Redirect_URI": "https://other.example"},
		"cannot set code_challenge_method": {"code_challenge_method": "plain"},
		"cannot set request_uri":           {"request_uri": "urn:a"},
		"the limit is 2048":                {"hint": strings.Repeat("x", maxParamsBytes)},
	} {
		_, err := New(Config{Kind: "oauth", AuthorizationParams: params}, w.env)
		w.refused(err, want)
	}
}

// The issuer behaves as Entra ID's /common does.
func TestAnIssuerForManyTenants(t *testing.T) {
	t.Parallel()
	w := newBubbleWorld(t)
	template := w.server.Base + "/{tenantid}/v2.0"
	w.server.Set(oauthtest.IssuerMetadata, "issuer", template)
	w.server.Set(oauthtest.IssuerMetadata, "code_challenge_methods_supported", nil)
	config := Config{Issuer: w.server.Issuer, ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret, Resource: "api://mail"}
	_, err := w.oauth(config).Begin(t.Context(), redirectURI)
	w.refused(err, "claims to be")
	config.MetadataIssuer = template
	_, err = w.oauth(config).Begin(t.Context(), redirectURI)
	w.refused(err, "assume_pkce")

	config.AssumePKCE = true
	source := w.oauth(config)
	from := func(issuer string) error {
		return source.Complete(t.Context(), strings.Replace(w.consent(source), url.QueryEscape(w.server.Issuer), url.QueryEscape(issuer), 1))
	}
	w.refused(from(w.server.Base+"/a/b/v2.0"), "is from the issuer")
	w.must(from(w.server.Base + "/tenant-7/v2.0"))
	w.equal(w.last(oauthtest.Authorize).Get("code_challenge_method"), "S256")
	w.server.Revoke()
	w.must(w.call(w.oauth(config)))
	w.equal(w.last(oauthtest.Token).Get("resource"), "api://mail")
}

func TestAnIssuerWithoutMetadataOrResources(t *testing.T) {
	t.Parallel()
	w := newBubbleWorld(t)
	w.server.On(oauthtest.IssuerMetadata, http.NotFound)
	source := w.oauth(Config{
		Issuer: w.server.Issuer, ClientID: "given", AssumePKCE: true, Resource: "none",
		AuthorizationEndpoint: w.server.Base + "/a", TokenEndpoint: w.server.Base + "/t",
	})
	address, err := source.Begin(t.Context(), redirectURI)
	w.must(err)
	page, err := url.Parse(address)
	w.must(err)
	w.equal(page.Path, "/a")
	w.answer("/t", http.StatusOK, map[string]string{"access_token": "given"})
	w.must(source.Complete(t.Context(), redirectURI+"?code=c&state="+page.Query().Get("state")))
	w.equal(page.Query().Has("resource") || w.last("/t").Has("resource"), false)
}

func TestRegistrationNamesAScopeOnlyIfThereIsOne(t *testing.T) {
	t.Parallel()
	w := newBubbleWorld(t)
	var asked map[string]any
	w.server.On(oauthtest.Register, func(rw http.ResponseWriter, r *http.Request) {
		asked = nil
		w.must(json.NewDecoder(r.Body).Decode(&asked))
		w.server.Serve(rw, r)
	})
	w.loggedIn()
	w.equal(asked["scope"], nil)
	w.login(w.oauth(Config{Scopes: []string{"a", "b"}}))
	w.equal(asked["scope"], "a b")
}

func TestAShutdownWaitsOnlyForARefreshThatMayStillBeAnswered(t *testing.T) {
	t.Parallel()
	const never = time.Hour
	for name, c := range map[string]struct {
		login                 bool
		answerAfter, exitFrom time.Duration
		exitAt                time.Duration
	}{
		"client credentials":   {false, never, time.Second, time.Second},
		"a slow refresh":       {true, 4 * time.Second, time.Second, 4 * time.Second},
		"a hung refresh":       {true, never, time.Second, rotationGrace},
		"a refresh, long hung": {true, never, 10 * time.Second, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newBubbleWorld(t)
				vault := NewClosingVault(w.vault)
				w.env.Vault = vault
				source := w.source(Config{Kind: "client_credentials", ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret})
				if c.login {
					source = w.loggedIn()
				}
				w.server.On(oauthtest.Token, func(rw http.ResponseWriter, r *http.Request) {
					select {
					case <-time.After(c.answerAfter):
						w.server.Serve(rw, r)
					case <-r.Context().Done():
					}
				})
				w.server.Revoke()
				start, waited := time.Now(), make(chan time.Duration, 1)
				go func() {
					_ = w.call(source)
					waited <- time.Since(start)
				}()
				time.Sleep(c.exitFrom)
				vault.Drain()
				vault.Close()
				w.equal(time.Since(start), c.exitAt)
				w.equal(<-waited <= max(c.exitFrom, drainPatience), true)
				if c.answerAfter != never {
					w.equal(strings.Contains(w.stored("oauth"), "secret-refresh-6"), true)
				}
			})
		})
	}
}
