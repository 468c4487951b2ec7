package upstream

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/toolpool/toolpool/internal/redact"
	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

func TestARefusedRevisionIsNegotiatedAndNotTakenForAnOlderServer(t *testing.T) {
	t.Parallel()
	for supported, stateless := range map[string]bool{newEra: true, oldEra: false} {
		server := mcptest.Start(t, mcptest.Options{Stateless: stateless})
		server.On(methodDiscover, func(r *mcptest.Request) {
			server.On(methodDiscover, nil)
			r.Status(http.StatusBadRequest, fmt.Sprintf(
				`{"jsonrpc":"2.0","id":%s,"error":{"code":-32022,"message":"unsupported","data":{"supported":[%q]}}}`, r.ID, supported),
				"Content-Type", "application/json")
		})
		dialer, err := NewDialer(Config{URL: server.URL}, Host{Redactor: &redact.Redactor{}})
		if err != nil {
			t.Fatal(err)
		}
		dialer.SetMessageLimit(1 << 20)
		session, failed := dialer.Dial(t.Context(), Hooks{ToolsChanged: func() {}, MayBeGone: func() {}, Ignored: func(string) {}}, false)
		if failed != nil {
			t.Fatalf("a server of %s %s", supported, failed.Detail)
		}
		session.Close()
		if session.Info.ProtocolVersion != supported || stateless && server.Count(methodInitialize) > 0 {
			t.Errorf("a server of %s got %s, after %d initialize", supported, session.Info.ProtocolVersion, server.Count(methodInitialize))
		}
	}
}
