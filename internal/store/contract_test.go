package store

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// contract is what every store must do. The arguments are two replicas' views
// of one store.
var contract = map[string]func(t *testing.T, a, b Store){
	"a repeat gets the outcome": func(t *testing.T, a, b Store) {
		for key, outcome := range map[string]Outcome{
			"binary":  {Head: []byte("\x00\xff\r\n"), Body: []byte("\xfe\x00")},
			"no body": {Head: []byte("failure")},
			"large":   {Head: []byte("h"), Body: pattern(3*chunkBytes + 1)},
			"even":    {Head: []byte("h"), Body: pattern(2 * chunkBytes)},
		} {
			mustLease(t, a, key).Finish(outcome)
			wantOutcome(t, a, key, outcome)
			wantOutcome(t, b, key, outcome)
		}
	},

	"one of many gets the lease and the others wait": func(t *testing.T, a, b Store) {
		var leases atomic.Int32
		var wg sync.WaitGroup
		for i := range 40 {
			wg.Go(func() {
				lease, outcome, err := []Store{a, b}[i%2].Claim(t.Context(), "k", "f", time.Hour)
				if lease != nil {
					leases.Add(1)
					time.Sleep(50 * time.Millisecond)
					lease.Finish(result)
				} else if err != nil || !reflect.DeepEqual(*outcome, result) {
					t.Errorf("a repeat got %+v, %v", outcome, err)
				}
			})
		}
		wg.Wait()
		if n := leases.Load(); n != 1 {
			t.Errorf("%d leases", n)
		}
	},

	"a released key goes to one waiter at a time": func(t *testing.T, a, b Store) {
		var holders atomic.Int32
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() {
				lease, _, err := []Store{a, b}[i%2].Claim(t.Context(), "k", "f", time.Hour)
				if lease == nil {
					t.Errorf("no lease: %v", err)
					return
				}
				if holders.Add(1) > 1 {
					t.Error("two holders")
				}
				time.Sleep(5 * time.Millisecond)
				holders.Add(-1)
				lease.Release()
			})
		}
		wg.Wait()
	},

	"another request cannot use the key until it is released": func(t *testing.T, a, b Store) {
		wantReused := func() {
			t.Helper()
			for _, s := range []Store{a, b} {
				if _, _, err := s.Claim(t.Context(), "k", "other", time.Hour); !errors.Is(err, ErrKeyReused) {
					t.Errorf("got %v, want ErrKeyReused", err)
				}
			}
		}
		first, _, err := a.Claim(t.Context(), "k", "other", time.Hour)
		must(t, err)
		first.Release()
		lease := mustLease(t, b, "k")
		wantReused()
		lease.Finish(result)
		wantReused()
	},

	"a waiter can give up": func(t *testing.T, a, b Store) {
		lease := mustLease(t, a, "k")
		wantWait(t, a, "k")
		wantWait(t, b, "k")
		lease.Finish(result)
		wantOutcome(t, b, "k", result)
	},

	"the TTL starts when the call ends": func(t *testing.T, a, b Store) {
		lease, _, err := a.Claim(t.Context(), "k", "f", time.Second)
		must(t, err)
		time.Sleep(1200 * time.Millisecond)
		wantWait(t, b, "k")
		lease.Finish(result)
		time.Sleep(1200 * time.Millisecond)
		mustLease(t, b, "k").Release()
	},

	"counts add up and expire": func(t *testing.T, a, b Store) {
		var wg sync.WaitGroup
		for i := range 50 {
			wg.Go(func() {
				if _, err := []Store{a, b}[i%2].Count(t.Context(), "k", time.Hour); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		wantCount(t, a, "k", 51)
		_, err := a.Count(t.Context(), "brief", 50*time.Millisecond)
		must(t, err)
		time.Sleep(100 * time.Millisecond)
		wantCount(t, a, "brief", 1)
	},

	"a bucket empties, refills and follows a new rate": func(t *testing.T, a, b Store) {
		const hourly = 1.0 / 3600
		for i, s := range []Store{a, b, a} {
			if wait := s.Allow(t.Context(), "k", hourly, 3); wait != 0 {
				t.Fatalf("token %d: wait %v", i, wait)
			}
		}
		for range 2 { // a refusal costs no token
			if wait := b.Allow(t.Context(), "k", hourly, 3); wait < 50*time.Minute || wait > time.Hour+time.Second {
				t.Fatalf("wait %v, want about an hour", wait)
			}
		}
		time.Sleep(b.Allow(t.Context(), "k", 20, 3) + 5*time.Millisecond)
		if wait := a.Allow(t.Context(), "k", 20, 3); wait != 0 {
			t.Errorf("still %v to wait", wait)
		}
	},

	"a tiny rate does not overflow": func(t *testing.T, a, b Store) {
		first, second := a.Allow(t.Context(), "k", 1e-300, 1), b.Allow(t.Context(), "k", 1e-300, 1)
		if first != 0 || second < time.Hour {
			t.Errorf("waits of %v and %v", first, second)
		}
	},

	"a stashed value is taken once, or expires": func(t *testing.T, a, b Store) {
		must(t, a.Stash(t.Context(), "k", []byte("old"), time.Hour))
		must(t, a.Stash(t.Context(), "k", []byte("\x00new"), time.Hour))
		must(t, a.Stash(t.Context(), "brief", []byte("x"), 50*time.Millisecond))
		time.Sleep(100 * time.Millisecond)
		wantTaken(t, b, "k", []byte("\x00new"))
		wantTaken(t, a, "k", nil)
		wantTaken(t, a, "brief", nil)
	},

	"each method has its own keys": func(t *testing.T, a, b Store) {
		must(t, a.Stash(t.Context(), "k", []byte("v"), time.Hour))
		mustLease(t, a, "k").Finish(result)
		if wait := a.Allow(t.Context(), "k", 1, 1); wait != 0 {
			t.Errorf("wait %v", wait)
		}
		wantCount(t, a, "k", 1)
		wantTaken(t, b, "k", []byte("v"))
		wantOutcome(t, b, "k", result)
	},

	"a lease may end after Close": func(t *testing.T, a, _ Store) {
		finished, released := mustLease(t, a, "1"), mustLease(t, a, "2")
		a.Close()
		finished.Finish(result)
		released.Release()
		wantOutcome(t, a, "1", result)
	},
}

var result = Outcome{Head: []byte("head"), Body: []byte("body")}

// pattern has a period that divides no chunk, so that chunks out of order show.
func pattern(size int) []byte {
	return bytes.Repeat([]byte("0123456789\x00\xff\n"), size/13+1)[:size]
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustLease(t *testing.T, s Store, key string) Lease {
	t.Helper()
	lease, outcome, err := s.Claim(t.Context(), key, "f", time.Hour)
	if lease == nil {
		t.Fatalf("%s: got %+v, %v; want a lease", key, outcome, err)
	}
	return lease
}

func wantOutcome(t *testing.T, s Store, key string, want Outcome) {
	t.Helper()
	lease, got, err := s.Claim(t.Context(), key, "f", time.Hour)
	if got == nil {
		t.Fatalf("%s: got lease %v, error %v; want an outcome", key, lease != nil, err)
	}
	if !reflect.DeepEqual(*got, want) {
		t.Fatalf("%s: got head %q, %d bytes, dropped %v, abandoned %v; want %q, %d, %v, %v", key,
			got.Head, len(got.Body), got.BodyDropped, got.Abandoned, want.Head, len(want.Body), want.BodyDropped, want.Abandoned)
	}
}

func wantWait(t *testing.T, s Store, key string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if lease, outcome, err := s.Claim(ctx, key, "f", time.Hour); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("%s: got lease %v, %+v, %v; want a wait", key, lease != nil, outcome, err)
	}
}

func wantCount(t *testing.T, s Store, key string, want int) {
	t.Helper()
	if got, err := s.Count(t.Context(), key, time.Hour); got != want || err != nil {
		t.Fatalf("%s: counted %d, %v; want %d", key, got, err, want)
	}
}

func wantTaken(t *testing.T, s Store, key string, want []byte) {
	t.Helper()
	if got, err := s.Take(t.Context(), key); !reflect.DeepEqual(got, want) || err != nil {
		t.Fatalf("%s: took %.20q, %v; want %.20q", key, got, err, want)
	}
}
