//go:build linux

package main

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/jwttest"
)

var jwtCase = benchmark{"JWT callers: stdio, 100 B, 64 in flight", jwtCallers}

// jwtCallers compares one static token with the RS256 tokens of many users, who call in turn.
func jwtCallers(b *bench) {
	const size, inFlight, users = 100, 64, 64
	key := jwttest.Key{ID: "bench", Method: jwt.SigningMethodRS256, Private: must(rsa.GenerateKey(rand.Reader, 2048))}
	keys := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(jwttest.JWKS(key)) }))
	b.onCleanup(keys.Close)
	token := rand.Text()
	tp := b.serve(settings{"mcp_servers": settings{"s": stdioServer(size, 0)}, "callers": settings{
		"agent":  settings{"token": token},
		"people": settings{"jwt": settings{"issuer": jwttest.Issuer, "audience": jwttest.Audience, "jwks_url": keys.URL}},
	}})
	asCaller := &bench{ctx: withToken(b.ctx, token)}
	must(tp.Tools.ListTools(asCaller.ctx, &pb.ListToolsRequest{}))
	static := asCaller.toolpoolSubject("static token", tp, size)

	var each [users]subject
	for i := range each {
		each[i] = (&bench{ctx: withToken(b.ctx, key.Token(fmt.Sprint("user-", i), nil))}).toolpoolSubject("", tp, size)
	}
	var turn atomic.Uint32
	issued := subject{name: "JWTs", pid: tp.Pid(), call: func() error { return each[turn.Add(1)%users].call() }}
	compareInRoundsOf(*round/4, inFlight, static, issued)
	b.atLeast("calls/s, JWTs / static token", fineRatio(inFlight, 250*time.Millisecond, func(s sample) float64 { return s.rate }, static, issued), 0.9)
}
