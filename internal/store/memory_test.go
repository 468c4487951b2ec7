package store

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"
)

func withMemory(t *testing.T, l limits, test func(*testing.T, *memory)) {
	synctest.Test(t, func(t *testing.T) {
		m := newMemory(l)
		defer m.Close()
		test(t, m)
	})
}

func TestMemoryKeepsTheContract(t *testing.T) {
	for name, test := range contract {
		t.Run(name, func(t *testing.T) {
			withMemory(t, defaultLimits, func(t *testing.T, m *memory) { test(t, m, m) })
		})
	}
}

var tinyLimits = limits{
	keys: limit{entries: 3, bytes: 64}, bodyBytes: 2048,
	counters: limit{entries: 1}, stash: limit{entries: 2, bytes: 64},
}

func wantFull(t *testing.T, err error, mention string) {
	t.Helper()
	if !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got %v, want ErrFull with %q", err, mention)
	}
}

func TestAFullTableRefusesNewKeysAndKeepsOldOnes(t *testing.T) {
	withMemory(t, tinyLimits, func(t *testing.T, m *memory) {
		for _, key := range []string{"1", "2", "3"} {
			mustLease(t, m, key).Finish(result)
		}
		_, _, err := m.Claim(t.Context(), "4", "f", time.Hour)
		wantFull(t, err, "3 idempotency keys")
		wantOutcome(t, m, "1", result)

		wantCount(t, m, "1", 1)
		_, err = m.Count(t.Context(), "2", time.Hour)
		wantFull(t, err, "1 counters")
		wantCount(t, m, "1", 2)

		wantFull(t, m.Stash(t.Context(), "k", pattern(100), time.Hour), "the limit is 64")

		if first, second := m.Allow(t.Context(), "1", 1, 1), m.Allow(t.Context(), "2", 1, 1); first != 0 || second == 0 {
			t.Errorf("waits of %v and %v; want a refusal for the bucket that does not fit", first, second)
		}

		time.Sleep(time.Hour) // room comes back at once, ahead of the sweep
		mustLease(t, m, "4").Finish(Outcome{Head: pattern(100)})
		wantCount(t, m, "2", 1)
		_, _, err = m.Claim(t.Context(), "5", "f", time.Hour)
		wantFull(t, err, "the limit is 64")
	})
}

func TestTheBudgetDropsTheOldestBodies(t *testing.T) {
	withMemory(t, tinyLimits, func(t *testing.T, m *memory) {
		whole := Outcome{Head: []byte("h"), Body: pattern(1024)}
		for _, key := range []string{"1", "2", "3"} {
			mustLease(t, m, key).Finish(whole)
		}
		wantOutcome(t, m, "1", Outcome{Head: whole.Head, BodyDropped: true})
		wantOutcome(t, m, "2", whole)
		wantOutcome(t, m, "3", whole)
	})
}

func TestABodyOverTheBudgetReachesWaitersAndEvictsNothing(t *testing.T) {
	withMemory(t, tinyLimits, func(t *testing.T, m *memory) {
		mustLease(t, m, "small").Finish(result)
		huge := Outcome{Head: []byte("h"), Body: pattern(4096)}
		lease := mustLease(t, m, "huge")
		time.AfterFunc(time.Second, func() { lease.Finish(huge) })
		wantOutcome(t, m, "huge", huge)
		wantOutcome(t, m, "huge", Outcome{Head: huge.Head, BodyDropped: true})
		wantOutcome(t, m, "small", result)
	})
}

func TestAnOutcomeDoesNotPinTheBufferItWasCutFrom(t *testing.T) {
	m := newMemory(defaultLimits)
	defer m.Close()
	buffer := make([]byte, 1<<20)
	pinned := weak.Make(&buffer[0])
	tail := buffer[len(buffer)-1:]
	mustLease(t, m, "k").Finish(Outcome{Head: tail, Body: tail})
	runtime.GC()
	if pinned.Value() != nil {
		t.Error("the buffer is still reachable")
	}
}

func TestExpiryFreesMemoryWithoutFurtherUse(t *testing.T) {
	withMemory(t, defaultLimits, func(t *testing.T, m *memory) {
		for i := range 100 { // each expires before the last
			lease, _, err := m.Claim(t.Context(), strconv.Itoa(i), "f", time.Duration(100-i)*time.Minute)
			must(t, err)
			lease.Finish(result)
		}
		for _, step := range []struct {
			after time.Duration
			left  int
		}{{90 * time.Second, 99}, {49 * time.Minute, 50}, {time.Hour, 0}} {
			time.Sleep(step.after)
			m.keys.Lock()
			if k := m.keys; len(k.entries) != step.left || k.bodies.Len() != step.left || (k.timer == nil) != (step.left == 0) {
				t.Errorf("%d keys, %d bodies, timer %v; want %d", len(k.entries), k.bodies.Len(), k.timer != nil, step.left)
			}
			m.keys.Unlock()
		}
		if m.keys.bytes != 0 || m.keys.bodyBytes != 0 {
			t.Errorf("%d and %d bytes are still counted", m.keys.bytes, m.keys.bodyBytes)
		}
	})
}

func TestACounterLastsFromItsLastUse(t *testing.T) {
	withMemory(t, defaultLimits, func(t *testing.T, m *memory) {
		for want := 1; want <= 3; want++ {
			wantCount(t, m, "k", want)
			time.Sleep(59 * time.Minute)
		}
	})
}
