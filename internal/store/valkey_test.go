//go:build valkey

package store

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestValkeyKeepsTheContract(t *testing.T) {
	t.Parallel()
	for name, test := range contract {
		t.Run(name, func(t *testing.T) {
			v := startValkey(t)
			test(t, replica(t, v.addr), replica(t, v.addr))
		})
	}
}

// These records are as format 1 wrote them. Every later release must open them.
func TestFormat1Opens(t *testing.T) {
	const k = "8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a" // SHA-256 of "k"
	const f = "252f10c83610ebca1a059c0bae8255eba2f95be4d1d7bcfa89d7248a82d9f111" // and of "f"
	v := startValkey(t)
	for _, command := range []string{
		"HSET toolpool:call:" + k + " v 1 fingerprint " + f + " owner O state done until 1 doubted 0" +
			" head head chunks 2 dropped 0 body:O:0 bo body:O:1 dy",
		"HSET toolpool:count:" + k + " v 1 count 41",
		"HSET toolpool:bucket:" + k + " v 1 spent 1 at 1790000000000",
		"HSET toolpool:stash:" + k + " v 1 value held",
		"HSET toolpool:oauth:" + k + " v 1 value token",
	} {
		v.do(strings.Fields(command)...)
	}
	s := replica(t, v.addr)
	wantOutcome(t, s, "k", result)
	wantCount(t, s, "k", 42)
	wantTaken(t, s, "k", []byte("held"))
	if s.Allow(t.Context(), "k", 1e-12, 1) == 0 {
		t.Error("the bucket was not read as empty")
	}
	if record, err := s.Load(t.Context(), "k"); string(record) != "token" {
		t.Errorf("loaded %q, %v", record, err)
	}
}

func TestAnUnknownFormatFailsClosedAndIsKept(t *testing.T) {
	v := startValkey(t)
	s := replica(t, v.addr)
	v.do("HSET", recordName("call", "newer"), "v", "2")
	v.do("HSET", recordName("call", "none"), "state", "done")
	v.do("SET", recordName("call", "string"), "x")
	v.do("HSET", recordName("oauth", "k"), "v", "2", "value", "theirs")
	for _, key := range []string{"newer", "none", "string"} {
		if _, _, err := s.Claim(t.Context(), key, "f", time.Hour); !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "format") {
			t.Errorf("%s: got %v", key, err)
		}
	}
	if err := s.Save(t.Context(), "k", []byte("ours")); !errors.Is(err, errFormat) {
		t.Errorf("Save: got %v", err)
	}
	if value, _ := v.do("HGET", recordName("oauth", "k"), "value").ToString(); value != "theirs" {
		t.Errorf("the record now holds %q", value)
	}
	mustLease(t, s, "other").Release()
}

func TestEveryRecordHasAFormatAndATTL(t *testing.T) {
	v := startValkey(t)
	s := replica(t, v.addr)
	mustLease(t, s, "running")
	mustLease(t, s, "done").Finish(result)
	mustLease(t, s, "released").Release()
	wantCount(t, s, "k", 1)
	s.Allow(t.Context(), "k", 1e-3, 1)
	must(t, s.Stash(t.Context(), "k", []byte("v"), time.Hour))
	must(t, s.Save(t.Context(), "k", []byte("v")))
	unlock, err := s.Lock(t.Context(), "k")
	must(t, err)
	defer unlock()

	names, _ := v.do("KEYS", "toolpool:*:*").AsStrSlice()
	if len(names) != 8 {
		t.Fatalf("records: %q", names)
	}
	for _, name := range names {
		ttl, _ := v.do("PTTL", name).AsInt64()
		format, _ := v.do("HGET", name, "v").ToString()
		if ttl <= 0 || format != "1" {
			t.Errorf("%s has TTL %d and format %q", name, ttl, format)
		}
	}
}

func TestLargeValues(t *testing.T) {
	v := startValkey(t, "--proto-max-bulk-len", "1mb")
	a, b := replica(t, v.addr), replica(t, v.addr)
	large := Outcome{Head: []byte("h"), Body: pattern(64 << 20)}
	mustLease(t, a, "k").Finish(large)
	wantOutcome(t, b, "k", large)
	awaitIdle(t, a)
	if _, live := a.local.keys.entries[digestOf(recordName("call", "k")+hexDigest("f"))]; live {
		t.Error("the owner still holds an outcome that the store has")
	}

	a.local.keys.maxBodyBytes = 1
	mustLease(t, a, "over budget").Finish(result)
	wantOutcome(t, b, "over budget", Outcome{Head: result.Head, BodyDropped: true})

	must(t, a.Stash(t.Context(), "k", pattern(2<<20), time.Hour))
	wantTaken(t, a, "k", pattern(2<<20))
}

func TestTheVaultIsSharedAndItsLockOutlivesNoHolder(t *testing.T) {
	v := startValkey(t)
	a, b := replica(t, v.addr), replica(t, v.addr)
	if record, err := a.Load(t.Context(), "k"); record != nil || err != nil {
		t.Fatalf("loaded %q, %v from nothing", record, err)
	}
	must(t, a.Save(t.Context(), "k", []byte("token")))
	if record, err := b.Load(t.Context(), "k"); string(record) != "token" {
		t.Fatalf("loaded %q, %v", record, err)
	}

	unlock, err := a.Lock(t.Context(), "k")
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testTiming.lease+testTiming.grace+time.Second)
	defer cancel()
	if _, err := b.Lock(ctx, "k"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a second holder got %v", err)
	}
	unlock()
	if n, _ := v.do("EXISTS", recordName("lock", "k")).AsInt64(); n != 0 {
		t.Error("the lock is still there")
	}

	_, err = b.Lock(t.Context(), "k")
	must(t, err)
	b.Close()
	unlock, err = a.Lock(t.Context(), "k")
	must(t, err)
	unlock()
}

func TestTLSIsVerified(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	file := filepath.Join(t.TempDir(), "tls.pem")
	must(t, os.WriteFile(file, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	port := freePort(t)
	newValkey(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-auth-clients", "no")
	url := "rediss://default:" + password + "@127.0.0.1:" + port + "/2"

	var log logBuffer
	distrustful, err := Open(url, log.logger())
	must(t, err)
	defer distrustful.Close()
	eventually(t, "a warning", func() bool { return log.has("certificate") })

	at, err := parseURL(url)
	must(t, err)
	at.tls.RootCAs = x509.NewCertPool()
	at.tls.RootCAs.AddCert(donor.Certificate())
	s := newShared(at, testTiming, defaultLimits, log.logger())
	defer s.Close()
	awaitLink(t, s, true)
	mustLease(t, s, "k").Release()
}

func TestUnsafeSettingsAreReported(t *testing.T) {
	v := startValkey(t, "--appendonly", "no", "--maxmemory-policy", "volatile-lru")
	var log logBuffer
	s, err := Open("redis://:"+password+"@"+v.addr, log.logger())
	must(t, err)
	defer s.Close()
	eventually(t, "both warnings", func() bool { return log.has("appendonly") && log.has("maxmemory-policy") })
}
