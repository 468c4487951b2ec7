package auth

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/internal/testing/oauthtest"
)

func (w *world) path(kind string) string {
	return filepath.Join(w.dir, "oauth", recordKey(kind, w.env.Server, w.env.URL)+".json")
}

func (w *world) stored(kind string) string {
	w.Helper()
	data, err := os.ReadFile(w.path(kind))
	w.must(err)
	return string(data)
}

func (w *world) store(kind, content string) {
	w.Helper()
	w.must(w.vault.Save(w.Context(), recordKey(kind, w.env.Server, w.env.URL), []byte(content)))
}

// Neither the sample nor its file's name may ever change.
func TestFormat1(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { // whose clock starts when the sample's token does
		w := newBubbleWorld(t)
		sample, err := os.ReadFile("testdata/format1.json")
		w.must(err)
		w.must(w.vault.Save(t.Context(), "mail-83df45c41ac3f8ff", sample))
		source := w.oauth(Config{})
		w.equal(w.token(source), "sample-access-token")

		w.answer(oauthtest.Token, http.StatusOK, map[string]string{"access_token": "next"})
		w.must(source.Refresh(t.Context(), "sample-access-token", Challenge{}))
		w.equal(w.last(oauthtest.Token).Encode(), "client_id=sample-client&client_secret=sample-client-secret"+
			"&grant_type=refresh_token&refresh_token=sample-refresh-token&resource="+url.QueryEscape(w.server.URL))

		w.must(source.Complete(t.Context(), redirectURI+"?state=sample-state&code=c&iss="+w.server.Issuer))
		w.equal(w.last(oauthtest.Token).Get("code_verifier"), "sample-verifier")
		w.equal(w.login(source).Get("scope"), "read write")
	})
}

func TestATokenBelongsToOneNameAndURL(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.loggedIn()
	record := w.stored("oauth")
	w.env.Server = "../Mail"
	w.equal(w.token(w.oauth(Config{})), "")
	w.env.Server, w.env.URL = "mail", w.server.URL+"/other"
	w.equal(w.token(w.oauth(Config{})), "")
	w.store("oauth", record)
	w.refused(w.call(w.oauth(Config{})), "for another server URL")
}

func TestADamagedFileIsReportedAndKept(t *testing.T) {
	t.Parallel()
	for _, content := range []string{"", "null", `{"format":1,"grant":{"access_token":"secret-cut`} {
		w := newWorld(t)
		w.env.Vault = w.vault.Vault
		w.store("oauth", content)
		source := w.oauth(Config{})
		w.refused(w.call(source), "the token file "+w.path("oauth")+" is damaged")
		w.equal(w.stored("oauth"), content)
		w.equal(strings.Count(w.log.String(), "is damaged"), 1)

		w.login(source)
		w.must(w.call(w.oauth(Config{})))
		kept, err := os.ReadFile(strings.TrimSuffix(w.path("oauth"), ".json") + ".damaged.json")
		w.must(err)
		w.equal(string(kept), content)
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const newer = `{"format":2,"grant":["of another shape"]}`
	w.store("oauth", newer)
	source := w.oauth(Config{})
	w.refused(w.call(source), "written by a newer toolpool: it has format 2")
	_, err := source.Begin(t.Context(), redirectURI)
	w.refused(err, "newer toolpool")
	w.equal(w.stored("oauth"), newer)
}

func TestAVaultThatIsDown(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	source := w.loggedIn()
	w.vault.fail("load", "save", "lock")
	w.must(w.call(source))
	w.outage(w.call(w.oauth(Config{})), "the vault is down")

	w.server.Revoke()
	w.vault.fail("lock")
	w.outage(w.call(source), "cannot be locked")
	w.equal(w.count(oauthtest.Token), 1) // another replica might spend the same refresh token
	w.vault.fail("save")
	_, err := source.Begin(t.Context(), redirectURI)
	w.outage(err, "cannot be saved")
	w.vault.fail()
	w.must(w.call(source))
}

func TestAnUnsavedTokenIsUsedAndSavedLater(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		source := w.loggedIn()
		w.vault.fail("save")
		for range 2 { // the second needs the refresh token that was never saved
			w.server.Revoke()
			w.must(w.call(source))
		}
		w.vault.fail()
		time.Sleep(time.Second)
		token := w.token(source)
		synctest.Wait()
		w.equal(w.token(w.oauth(Config{})), token)
	})
}

func TestABriefOutageLeavesNoSpentRefreshTokenInTheVault(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newBubbleWorld(t)
		source := w.loggedIn()
		w.vault.fail("save")
		time.AfterFunc(time.Second, func() { w.vault.fail() })
		w.server.Revoke()
		w.must(w.call(source))
		time.Sleep(time.Minute) // with no call that could save it
		w.must(w.call(w.oauth(Config{})))
	})
}

func TestFileVault(t *testing.T) {
	w := newWorld(t)
	t.Setenv("XDG_STATE_HOME", w.dir)
	vault := NewFileVault("")
	w.must(vault.Save(t.Context(), "../key", []byte("one")))
	w.must(vault.Save(t.Context(), "../key", []byte("two")))
	files, err := os.ReadDir(filepath.Join(w.dir, "toolpool", "oauth"))
	w.must(err)
	w.equal(len(files), 1)
	info, err := files[0].Info()
	w.must(err)
	w.equal(info.Mode() == 0o600 || runtime.GOOS == "windows", true)

	unlock, err := vault.Lock(t.Context(), "key")
	w.must(err)
	soon, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = NewFileVault("").Lock(soon, "key")
	w.equal(errors.Is(err, context.DeadlineExceeded), true)
	unlock()
	unlock, err = vault.Lock(t.Context(), "key")
	w.must(err)
	unlock()
}
