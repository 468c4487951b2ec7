package faulttest

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func TestEachSessionKeepsTheCookieThatPinsIt(t *testing.T) {
	each(t, withSessions, func(r *rig) {
		var issued atomic.Int64
		var pins sync.Map
		balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			session := req.Header.Get("Mcp-Session-Id") + req.URL.Query().Get("session")
			cookie, err := req.Cookie("LB")
			switch {
			case err != nil && session != "":
				http.NotFound(w, req)
				return
			case err != nil:
				w.Header().Set("Set-Cookie", "LB="+strconv.FormatInt(issued.Add(1), 10))
			case session != "":
				if first, _ := pins.LoadOrStore(cookie.Value, session); first != session {
					r.Errorf("sessions %s and %s share a cookie", first, session)
				}
			}
			r.fake.ServeHTTP(w, req)
		}))
		defer balancer.Close()
		defer r.shutdown(short)
		r.config.URL = balancer.URL + "/mcp"
		r.start()
		r.send(answered, &request{SessionKey: "a"})
		r.unharmed()
	})
}
