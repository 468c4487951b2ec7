package pool

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/testing/oauthtest"
	"github.com/toolpool/toolpool/internal/upstream/auth"
)

var (
	loginForAll  = ServerConfig{Auth: AuthConfig{Kind: "oauth"}}
	loginForEach = ServerConfig{Auth: AuthConfig{Kind: "oauth"}, PerUser: true}
)

func (n *protectedNet) logIn(b *bubble, user User) {
	n.t.Helper()
	page, err := b.As(user, "").BeginLogin(n.t.Context(), "s", auth.LoopbackRedirect)
	if err == nil {
		err = b.As(user, "").CompleteLogin(n.t.Context(), "s", n.Consent(n.t, page))
	}
	if err != nil {
		n.t.Fatal(err)
	}
}

func TestALogoutEndsThatLoginsSessionsOnEveryReplica(t *testing.T) {
	for name, c := range map[string]struct {
		config ServerConfig
		user   User
	}{"shared": {loginForAll, User{}}, "a user's": {loginForEach, User{Name: "alice"}}} {
		t.Run(name, func(t *testing.T) {
			behindOAuth(t, func(n *protectedNet) {
				n.Set(oauthtest.IssuerMetadata, "revocation_endpoint", nil) // so only toolpool stops the old token
				var closed atomic.Int64
				n.On(oauthtest.MCP, func(w http.ResponseWriter, r *http.Request) {
					if r.Method == http.MethodDelete && r.Header.Get("Authorization") != "" {
						closed.Add(1)
					}
					n.Serve(w, r)
				})
				here, there := n.replica(c.config), n.replica(c.config)
				call, private, bobs := Call{Tool: "echo", User: c.user}, Call{Tool: "echo", User: c.user, SessionKey: "k"}, Call{Tool: "echo", User: User{Name: "bob"}}
				there.expect(classify.NeedsAuth, call)
				n.logIn(here, c.user)
				for _, b := range []*bubble{here, there} {
					b.expect("", call)
					b.expect("", private)
				}
				var bobsSession uint64
				if c.config.PerUser {
					n.logIn(here, bobs.User)
					bobsSession = here.expect("", bobs).Generation
				}

				logout, err := here.As(c.user, "").RevokeLogin(n.t.Context(), "s")
				here.is("the logout", fmt.Sprint(logout.WasLoggedIn, err), "true <nil>")
				here.contains(logout.Warning, "no revocation endpoint")
				here.is("sessions closed here", closed.Load(), int64(2))
				here.expect(classify.NeedsAuth, call)
				time.Sleep(10 * time.Second)
				there.expect(classify.NeedsAuth, call)
				synctest.Wait()
				there.is("sessions closed in all", closed.Load(), int64(4))
				if c.config.PerUser {
					here.is("bob's session", here.expect("", bobs).Generation, bobsSession)
				}

				n.logIn(here, c.user)
				there.expect("", call)
			})
		})
	}
}

func TestALogoutHoldsAtOnceAtEveryAddress(t *testing.T) {
	for user, config := range map[User]ServerConfig{{}: loginForAll, {Name: "alice"}: loginForEach} {
		t.Run(user.Name, func(t *testing.T) {
			behindOAuth(t, func(n *protectedNet) {
				n.Set(oauthtest.IssuerMetadata, "revocation_endpoint", nil) // so only toolpool stops the old token
				config.ResolveAll = true
				b, call := n.replica(config), Call{Tool: "echo", User: user}
				b.expect(classify.NeedsAuth, call)
				n.logIn(b, user)
				used := map[string]bool{}
				for range 20 {
					synctest.Wait()
					used[b.expect("", call).Endpoint] = true
				}
				b.is("the addresses in use", len(used), 2)
				_, err := b.As(user, "").RevokeLogin(n.t.Context(), "s")
				b.is("the logout's error", err, nil)
				for range 4 {
					b.expect(classify.NeedsAuth, call)
				}
			})
		})
	}
}

// countingVault counts the reads of records.
type countingVault struct {
	auth.Vault
	loads atomic.Int64
}

func (v *countingVault) Load(ctx context.Context, key string) ([]byte, error) {
	v.loads.Add(1)
	return v.Vault.Load(ctx, key)
}

func TestUsersWithoutALoginCostNothingBetweenTheirCalls(t *testing.T) {
	behindOAuth(t, func(n *protectedNet) {
		b := n.replica(loginForEach)
		vault := &countingVault{Vault: b.vault.Vault}
		b.vault.Vault = vault
		const users = 50
		for i := range users {
			failed := b.ends("NEEDS_AUTH NOT_STARTED", Call{Tool: "echo", User: User{Name: fmt.Sprint(i)}})
			b.contains(failed.failure.Message, "BeginLogin", "toolpool login s")
		}
		b.after(time.Hour)
		b.is("reads of the vault", vault.loads.Load(), int64(users))
		b.is("connections", len(n.host.takeDials()), 0)
	})
}

func TestALoginIsAUsersOwnExactlyIfTheServerIsPerUser(t *testing.T) {
	behindOAuth(t, func(n *protectedNet) {
		for want, view := range map[string]View{
			"one login for all users": n.replica(loginForAll).As(User{Name: "alice"}, ""),
			"the request has no user": n.replica(loginForEach).As(User{}, ""),
		} {
			_, begun := view.BeginLogin(n.t.Context(), "s", auth.LoopbackRedirect)
			_, revoked := view.RevokeLogin(n.t.Context(), "s")
			for _, err := range []error{begun, view.CompleteLogin(n.t.Context(), "s", "/?state=a"), revoked} {
				if failure, _ := errors.AsType[*Failure](err); failure == nil || failure.Reason != classify.InvalidRequest {
					t.Fatalf("got %v", err)
				}
				(&bubble{t: n.t}).contains(err.Error(), want)
			}
		}
	})
}

func TestALoginThatWasAbandonedBlocksNoneAfterTheStoreKeyIsRotated(t *testing.T) {
	behindOAuth(t, func(n *protectedNet) {
		key := func(name string) string {
			sum := sha256.Sum256([]byte(name))
			return base64.StdEncoding.EncodeToString(sum[:])
		}
		oldKey, newKey, alice := key("old"), key("new"), User{Name: "alice"}
		n.storeKey = oldKey
		if _, err := n.replica(loginForEach).As(alice, "").BeginLogin(n.t.Context(), "s", auth.LoopbackRedirect); err != nil {
			n.t.Fatal(err)
		}
		n.storeKey = newKey + "," + oldKey
		n.replica(loginForEach)
		n.storeKey = newKey
		n.logIn(n.replica(loginForEach), alice)
	})
}
