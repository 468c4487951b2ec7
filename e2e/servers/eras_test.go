package servers_test

import (
	"net/http"
	"testing"
)

func TestSessionKeysOnAServerOfBothEras(t *testing.T) {
	t.Parallel()
	server := newTill()
	stateless, stateful := server.handler(true), server.handler(false)
	c := serve(t, at("http://"+listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Protocol-Version") >= "2026-07-28" {
			stateless.ServeHTTP(w, r)
		} else {
			stateful.ServeHTTP(w, r)
		}
	}))), nil)
	c.call("charge", `{}`)

	equal(t, "counts", c.tallies("a", "b", "a"), "112")
	equal(t, "the shared session's revision", c.server().Sessions[0].ProtocolVersion, "2026-07-28")
}
