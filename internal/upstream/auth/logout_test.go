package auth

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/testing/oauthtest"
)

func (w *world) logout(source Login) Revocation {
	w.Helper()
	revocation, err := source.Revoke(w.Context(), func() {})
	w.must(err)
	return revocation
}

func TestLogout(t *testing.T) {
	for name, config := range map[string]Config{"registered": {}, "given": {ClientID: oauthtest.ClientID, ClientSecret: oauthtest.ClientSecret}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				source := w.oauth(config)
				w.equal(w.logout(source), Revocation{})
				w.login(source)
				record, underWay := w.stored("oauth"), w.consent(source)
				w.equal(w.logout(w.oauth(config)), Revocation{WasLoggedIn: true})
				w.equal(strings.Contains(w.stored("oauth"), "secret-"), false)
				w.refused(w.call(source), "the last login was revoked")
				w.refused(source.Complete(w.Context(), underWay), "belongs to no login")

				w.store("oauth", record) // A copy of the tokens is of no use either.
				w.refused(w.call(w.oauth(config)), "invalid_grant")
			})
		})
	}
}

func TestLogoutOfOneUser(t *testing.T) {
	inBubble(t, func(w *world) {
		alice, bob := w.user("alice", Config{}), w.user("bob", Config{})
		w.login(alice)
		w.login(bob)
		underWay := w.consent(alice)
		w.equal(w.logout(alice), Revocation{WasLoggedIn: true})
		w.refused(alice.Complete(w.Context(), underWay), "belongs to no login")
		w.refused(w.call(alice), "revoked")
		w.must(w.call(bob))
		w.login(alice)
		w.must(w.call(alice))
	})
}

func TestLogoutWhenTheIssuerDoesNotRevoke(t *testing.T) {
	inBubble(t, func(w *world) {
		for want, breakIt := range map[string]func(){
			"HTTP 503":               func() { w.answer(oauthtest.Revocation, http.StatusServiceUnavailable, nil) },
			"HTTP 400":               func() { w.answer(oauthtest.Revocation, http.StatusBadRequest, "secret-body") },
			"no revocation endpoint": func() { w.server.Set(oauthtest.IssuerMetadata, "revocation_endpoint", nil) },
			"neither https nor":      func() { w.server.Set(oauthtest.IssuerMetadata, "revocation_endpoint", "http://issuer.example/r") },
		} {
			source := w.loggedIn()
			w.server.Set(oauthtest.IssuerMetadata, "revocation_endpoint", w.server.Base+oauthtest.Revocation)
			breakIt()
			w.failed(w.logout(source).Unconfirmed, want, want == "HTTP 503")
			w.refused(w.call(source), "revoked")
		}
		w.answer("/r", http.StatusOK, nil)
		w.loggedIn()
		w.must(w.logout(w.oauth(Config{Issuer: w.server.Issuer, RevocationEndpoint: w.server.Base + "/r"})).Unconfirmed)
		w.equal(w.count("/r"), 2)
	})
}

func TestALogoutThatIsNotStoredFails(t *testing.T) {
	inBubble(t, func(w *world) {
		source := w.loggedIn()
		w.vault.fail("save")
		_, err := source.Revoke(w.Context(), func() {})
		w.outage(err, "cannot be saved")
		w.must(w.call(source))
	})
}

func TestALogoutReachesOtherReplicas(t *testing.T) {
	for _, loginFollows := range []bool{false, true} {
		t.Run(fmt.Sprint("login follows: ", loginFollows), func(t *testing.T) {
			inBubble(t, func(w *world) {
				w.server.Set(oauthtest.IssuerMetadata, "revocation_endpoint", nil) // so the old token stays good
				here, told := w.loggedIn(), 0
				w.env.LoggedOut = func() { told++ }
				there := w.oauth(Config{})
				w.must(w.call(there))
				w.logout(here)
				if loginFollows {
					w.login(here)
				}
				time.Sleep(checkInterval)
				w.equal(w.token(there), w.token(here))
				time.Sleep(checkInterval)
				w.token(there)
				w.equal(told, 1)
			})
		})
	}
}

// hungVault never answers a read.
type hungVault struct{ Vault }

func (hungVault) Load(ctx context.Context, _ string) ([]byte, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestTheCheckForALogoutOutlastsAHungVault(t *testing.T) {
	inBubble(t, func(w *world) {
		source := w.loggedIn()
		w.vault.Vault = hungVault{w.vault.Vault}
		time.Sleep(checkInterval)
		start := time.Now()
		for range 10 {
			w.must(w.call(source))
		}
		w.equal(time.Since(start), checkPatience)
		time.Sleep(vaultTimeout)
	})
}
