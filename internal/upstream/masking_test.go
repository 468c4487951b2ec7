package upstream

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolpool/toolpool/internal/redact"
	"github.com/toolpool/toolpool/internal/testing/long"
	"github.com/toolpool/toolpool/internal/upstream/auth"
)

func TestATokenInUseStaysMaskedWhileOthersRotate(t *testing.T) {
	long.Test(t)
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	path, redactor := filepath.Join(t.TempDir(), "token"), &redact.Redactor{}
	if err := os.WriteFile(path, []byte("lasting-token"), 0o600); err != nil {
		t.Fatal(err)
	}
	dialer, err := NewDialer(Config{URL: server.URL, Auth: auth.Config{Kind: "token_file", TokenFile: path}},
		Host{Redactor: redactor, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	dialer.SetMessageLimit(1 << 20)
	for round := range 4 {
		_, _ = dialer.Dial(t.Context(), Hooks{ToolsChanged: func() {}, MayBeGone: func() {}, Ignored: func(string) {}}, false) // The request counts, and not its answer.
		for i := range 60_000 {
			redactor.Learn(fmt.Sprint("other-", round, "-", i))
		}
	}
	if got := redactor.Text("lasting-token"); got != redact.Mask {
		t.Errorf("got %q", got)
	}
}
