package auth

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/toolpool/toolpool/internal/testing/oauthtest"
	"github.com/toolpool/toolpool/internal/testing/sealtest"
)

// withKeys returns the source of a process with these keys.
func (w *world) withKeys(keys ...string) Login {
	w.env.Vault = Sealed(w.vault.Vault, sealtest.Keys(w, keys...))
	return w.oauth(Config{})
}

// The sample may never change.
func TestSealedFormat(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		sample, err := os.ReadFile("testdata/sealed.json")
		w.must(err)
		w.store("oauth", string(sample))
		w.equal(w.token(w.withKeys(sealtest.Old)), "sample-access-token")
	})
}

func TestATokenFileMovesToTheKeyThatSeals(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		token := w.token(w.loggedIn())
		for _, keys := range []string{sealtest.Old, sealtest.New + "," + sealtest.Old, sealtest.New} {
			w.equal(w.token(w.withKeys(keys)), token)
			w.equal(strings.Contains(w.stored("oauth"), "secret-"), false)
		}
		w.equal(w.token(w.withKeys("none", sealtest.New)), token)
		w.equal(w.token(w.withKeys()), token)
	})
}

func TestATokenFileThatCannotBeOpenedIsNotReplaced(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		right := w.withKeys(sealtest.Old)
		w.login(right)
		token, callback := w.token(right), w.consent(right)
		stored, requests := w.stored("oauth"), w.count(oauthtest.Token)+w.count(oauthtest.Register)
		for keys, cause := range map[string]string{"": "store_key is not set", sealtest.New: "not in store_key"} {
			wrong := w.withKeys(keys)
			w.outage(w.call(wrong), "the token file "+w.path("oauth")+" cannot be read")
			w.outage(wrong.Refresh(t.Context(), token, Challenge{}), cause)
			_, err := wrong.Begin(t.Context(), redirectURI)
			w.outage(err, cause)
			w.outage(wrong.Complete(t.Context(), callback), cause)
		}
		w.equal(w.stored("oauth"), stored)
		w.equal(w.count(oauthtest.Token)+w.count(oauthtest.Register), requests)
		w.equal(w.token(w.withKeys(sealtest.Old)), token)
	})
}
