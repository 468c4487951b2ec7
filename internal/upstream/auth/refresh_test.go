package auth

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/internal/testing/oauthtest"
)

func TestReplicasShareOneRefresh(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	replicas := []Source{w.loggedIn(), w.oauth(Config{}), w.oauth(Config{})}
	for round := range 3 {
		w.server.Revoke()
		var callers sync.WaitGroup
		rejected := w.token(replicas[0])
		for i := range 30 {
			callers.Go(func() {
				if err := replicas[i%3].Refresh(t.Context(), rejected, Challenge{}); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		for _, replica := range replicas {
			w.must(w.call(replica))
		}
		w.equal(w.count(oauthtest.Token), 2+round)
	}
}

func TestACallerThatLeavesDoesNotEndTheRefresh(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		source := w.loggedIn()
		w.server.On(oauthtest.Token, func(rw http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * time.Second)
			w.server.Serve(rw, r)
		})
		rejected := w.token(source)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w.outage(source.Refresh(impatient, rejected, Challenge{}), "deadline")
		w.must(source.Refresh(t.Context(), rejected, Challenge{}))
		w.equal(w.count(oauthtest.Token), 2)
	})
}

func TestATokenIsRenewedAheadOfItsExpiry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		source := w.loggedIn()
		first := w.token(source)
		time.Sleep(oauthtest.Lifetime - 30*time.Second)
		w.equal(w.token(source), first) // the caller does not wait
		synctest.Wait()
		w.equal(w.count(oauthtest.Token), 2)

		time.Sleep(2 * oauthtest.Lifetime)
		w.server.Revoke()
		w.must(w.call(source))
		w.equal(w.count(oauthtest.MCP), 2) // Begin's probe, and no refused request
	})
}

func TestAFailedRefreshKeepsTheToken(t *testing.T) {
	t.Parallel()
	type object = map[string]string
	for _, c := range []struct {
		status    int
		body      any
		want      string
		temporary bool
	}{
		{503, object{"error": "invalid_grant"}, "HTTP 503", true},
		{429, nil, "HTTP 429", true},
		{200, "secret-not-an-object", "gave no token", true},
		{400, object{"error": "temporarily_unavailable"}, "temporarily_unavailable", true},
		{400, object{"error": "invalid_grant"}, `"invalid_grant", so a login is needed`, false},
		{200, object{"error": "bad_refresh_token"}, "bad_refresh_token", false},
		{403, "secret-body", "HTTP 403", false},
		{200, object{"access_token": "secret-a\r\nX: 1"}, "printable ASCII", false},
		{200, object{"access_token": "secret-a", "token_type": "DPoP"}, "not Bearer", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newBubbleWorld(t)
			source := w.loggedIn()
			token, stored := w.token(source), w.stored("oauth")
			w.answer(oauthtest.Token, c.status, c.body)
			w.failed(source.Refresh(t.Context(), token, Challenge{}), c.want, c.temporary)
			w.equal(w.token(source), token)
			w.equal(w.stored("oauth"), stored)

			w.server.On(oauthtest.Token, nil)
			time.Sleep(firstPause)
			w.must(source.Refresh(t.Context(), token, Challenge{}))
		})
	}
}

func TestAnOutageAtTheTokenEndpoint(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		source := w.loggedIn()
		w.answer(oauthtest.Token, http.StatusServiceUnavailable, nil)
		time.Sleep(oauthtest.Lifetime - time.Minute)
		for range 240 {
			w.must(w.call(source))
			time.Sleep(time.Second / 4)
		}
		for range 240 {
			w.outage(w.call(source), "HTTP 503")
			time.Sleep(time.Second / 4)
		}
		if asked := w.count(oauthtest.Token); asked > 20 {
			t.Errorf("%d requests in two minutes", asked)
		}
		w.server.On(oauthtest.Token, nil)
		time.Sleep(maxPauseOutage)
		w.must(w.call(source))
	})
}

func TestAServerThatRefusesEveryTokenDrainsNoIssuer(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		source := w.loggedIn()
		w.answer(oauthtest.MCP, http.StatusUnauthorized, nil)
		for range 50 {
			w.refused(w.call(source), "refuse")
		}
		w.equal(w.count(oauthtest.Token), 6)
		w.equal(w.count(oauthtest.Register), 1)
	})
}

func TestARefreshTokenIsKeptUntilItIsReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := w.loggedIn()
	for _, next := range []string{"one", "two"} {
		w.answer(oauthtest.Token, http.StatusOK, map[string]string{"access_token": next})
		w.must(source.Refresh(t.Context(), w.token(source), Challenge{}))
		w.equal(w.last(oauthtest.Token).Get("refresh_token"), "secret-refresh-4")
	}
	w.refused(source.Refresh(t.Context(), "two", Challenge{}), "the same token")
}

func TestCredentialsFollowNoRedirect(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := w.loggedIn()
	w.server.On(oauthtest.Token, http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP)
	w.refused(source.Refresh(t.Context(), w.token(source), Challenge{}), "HTTP 307")
	w.equal(w.count("/elsewhere"), 0)
}

func TestALongWaitForTheLockDoesNotCutARefreshShort(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		source := w.loggedIn()
		w.server.On(oauthtest.Token, func(rw http.ResponseWriter, r *http.Request) {
			w.server.Serve(rw, r) // spends the refresh token
			time.Sleep(2 * time.Second)
		})
		unlock, err := w.vault.Lock(t.Context(), recordKey("oauth", w.env.Server, w.env.URL))
		w.must(err)
		time.AfterFunc(workTimeout-time.Second, unlock)
		w.server.Revoke()
		w.must(w.call(source))
	})
}

func TestARefreshTokenIsMaskedAnewBeforeItIsSent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := w.loggedIn()
	token := w.token(source)
	w.masked = nil
	w.must(source.Refresh(t.Context(), token, Challenge{}))
	w.equal(slices.Contains(w.masked, w.last(oauthtest.Token).Get("refresh_token")), true)
}
