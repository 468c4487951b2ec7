package auth

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/internal/testing/oauthtest"
)

// The tests that name other hosts run in memory, where nothing can be dialled.

func TestMetadataThatIsNotTrusted(t *testing.T) {
	t.Parallel()
	const resource, issuer = oauthtest.ResourceMetadata, oauthtest.IssuerMetadata
	for _, c := range []struct {
		document, field string
		value           any
		want            string
	}{
		{resource, "resource", "https://other.example/mcp", "for another resource"},
		{resource, "resource", "http://127.0.0.1/mc", "for another resource"},
		{resource, "resource", "http://127.0.0.1/mcp?tenant=2", "for another resource"},
		{resource, "authorization_servers", []string{"http://issuer.example"}, "neither https nor"},
		{issuer, "issuer", "https://honest.example", "claims to be"},
		{issuer, "authorization_endpoint", "javascript:alert(1)", "the authorization endpoint"},
		{issuer, "authorization_endpoint", "file://localhost/x", "the authorization endpoint"},
		{issuer, "authorization_endpoint", "http://issuer.example/a", "the authorization endpoint"},
		{issuer, "token_endpoint", "http://issuer.example/t", "the token endpoint"},
		{issuer, "registration_endpoint", "http://issuer.example/r", "the registration endpoint"},
		{issuer, "code_challenge_methods_supported", []string{"plain"}, "PKCE"},
	} {
		w := newBubbleWorld(t)
		w.server.Set(c.document, c.field, c.value)
		_, err := w.oauth(Config{}).Begin(t.Context(), redirectURI)
		w.refused(err, c.want)
		w.equal(w.count(oauthtest.Register), 0)
	}
}

func TestARemoteServerCannotNameLoopback(t *testing.T) {
	t.Parallel()
	w := newBubbleWorld(t)
	w.env.URL = "https://mcp.example/mcp"
	_, err := w.oauth(Config{}).Begin(t.Context(), redirectURI)
	w.refused(err, "is on loopback")
	w.equal(w.count(oauthtest.ResourceMetadata), 0)

	w.server.Set(oauthtest.ResourceMetadata, "resource", "https://MCP.example:443")
	w.login(w.oauth(Config{Issuer: w.server.Issuer}))
}

func TestFallbackAddresses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.env.URL += "?key=secret-key"
	w.answer(oauthtest.MCP, http.StatusUnauthorized, nil)
	w.move(oauthtest.ResourceMetadata, "/.well-known/oauth-protected-resource")
	w.move(oauthtest.IssuerMetadata, "/issuer/.well-known/openid-configuration")
	w.answer("/.well-known/openid-configuration/issuer", http.StatusOK, "<html>")
	w.equal(w.login(w.oauth(Config{})).Get("resource"), w.server.URL)
	w.equal(strings.Contains(w.stored("oauth"), "secret-key"), false)
}

func (w *world) move(from, to string) {
	w.server.On(from, http.NotFound)
	w.server.On(to, func(rw http.ResponseWriter, r *http.Request) {
		r.URL.Path = from
		w.server.Serve(rw, r)
	})
}

func TestAServerWithoutMetadataHasDefaultEndpoints(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.answer(oauthtest.MCP, http.StatusUnauthorized, nil)
	w.answer(oauthtest.ResourceMetadata, http.StatusServiceUnavailable, nil)
	_, err := w.oauth(Config{}).Begin(t.Context(), redirectURI)
	w.outage(err, "HTTP 503") // which is not the absence of metadata

	w.server.On(oauthtest.ResourceMetadata, http.NotFound)
	w.move(oauthtest.Register, "/register")
	address, err := w.oauth(Config{}).Begin(t.Context(), redirectURI)
	w.must(err)
	w.equal(strings.HasPrefix(address, w.server.Base+"/authorize?client_id=registered-1&"), true)
}

func TestOversizedMetadata(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.server.Set(oauthtest.IssuerMetadata, "padding", strings.Repeat("x", maxDocumentBytes))
	_, err := w.oauth(Config{}).Begin(t.Context(), redirectURI)
	w.outage(err, "limit of 1048576 bytes")
}

func TestTheConfiguredIssuerIsTheOnlyOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.server.Set(oauthtest.ResourceMetadata, "authorization_servers", []string{w.server.Base + "/other", w.server.Issuer})
	w.login(w.oauth(Config{Issuer: w.server.Issuer}))

	source := w.oauth(Config{Issuer: w.server.Base + "/third"})
	w.refused(w.call(source), "for another client_id or issuer")
	_, err := source.Begin(t.Context(), redirectURI)
	w.refused(err, "the client belongs to")
}

func TestAGivenClientStaysWithItsIssuer(t *testing.T) {
	t.Parallel()
	w, next := newWorld(t), newWorld(t)
	config := Config{ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret}
	w.login(w.oauth(config))
	w.equal(strings.Contains(w.stored("oauth"), "given: secret"), false)

	w.server.Set(oauthtest.ResourceMetadata, "authorization_servers", []string{next.server.Issuer})
	w.server.Revoke()
	source := w.oauth(config)
	w.must(w.call(source))
	_, err := source.Begin(t.Context(), redirectURI)
	w.refused(err, "the client belongs to")
	w.equal(next.count(oauthtest.Token), 0)

	config.Issuer = next.server.Issuer
	_, err = w.oauth(config).Begin(t.Context(), redirectURI)
	w.must(err)
}

func TestChallenges(t *testing.T) {
	t.Parallel()
	got := Challenge{Header: []string{
		`Basic realm="a, Bearer scope=\"no\"", scope="basic"`,
		`Negotiate abc==, bearer error_description="see scope=\"no\"",SCOPE = "a b\\c a", error=insufficient_scope,resource_metadata=https://h/m?x=1`,
		`DPoP scope="dpop"`,
	}}.demand()
	if got.metadataURL != "https://h/m?x=1" || !got.moreScope || !slices.Equal(got.scopes, []string{"a", `b\c`}) {
		t.Fatalf("%+v", got)
	}
}

func FuzzChallenge(f *testing.F) {
	f.Add(`Bearer scope="a b", error="insufficient_scope"`)
	f.Add(`Bearer scope="\`)
	f.Fuzz(func(t *testing.T, header string) {
		scopes := Challenge{Header: []string{header}}.demand().scopes
		if len(scopes) > maxScopes || !slices.Equal(scopes, strings.Fields(strings.Join(scopes, " "))) {
			t.Fatalf("%q", scopes)
		}
	})
}
