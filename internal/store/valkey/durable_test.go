//go:build valkey

package valkey

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/testing/storetest"
	"github.com/toolpool/toolpool/internal/testing/valkeytest"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

func holding(t *testing.T, addr string) (*Store, *storetest.Holder) {
	s := replica(t, addr)
	return s, storetest.Hold(s)
}

func startDurable(t *testing.T, s *Store, key string) store.Lease {
	t.Helper()
	return storetest.MustClaim(t, s, storetest.DurableRequest(key))
}

// wantNoAdoption waits for as long as an adoption can take.
func wantNoAdoption(t *testing.T, holders ...*storetest.Holder) {
	t.Helper()
	time.Sleep(testTiming.timeout + testTiming.grace + time.Second)
	for _, h := range holders {
		if len(h.Adoptions) > 0 {
			t.Errorf("%q was adopted", (<-h.Adoptions).Key)
		}
	}
}

func awaitEmptyIndex(t *testing.T, v *valkeytest.Server) {
	t.Helper()
	wait.Until(t, "an empty index", func() bool {
		found, _ := v.Do("EXISTS", indexPrefix+"calls").AsInt64()
		return found == 0
	})
}

func TestAPausedHolderLosesItsCallsToOneSuccessor(t *testing.T) {
	v := startValkey(t)
	network := v.Relay()
	a, again := holding(t, network.Addr)
	b, holder := holding(t, v.Addr)
	saved, finished, released := startDurable(t, a, "saved"), startDurable(t, a, "finished"), startDurable(t, a, "released")

	network.DropRequests.Store(true)
	adopted := map[string]store.Lease{}
	for range 3 {
		got := storetest.Next(t, holder.Adoptions)
		adopted[got.Key] = got.Lease
	}
	network.DropRequests.Store(false)
	wait.Until(t, "a refused save", func() bool { return errors.Is(saved.Save([]byte("late")), store.ErrLeaseLost) })
	finished.Finish(store.Outcome{Head: []byte("late")})
	released.Release()
	awaitIdle(t, a)
	for key, lease := range adopted {
		storetest.WantRecord(t, a, key, &store.Record{Note: []byte("pending")})
		storetest.Must(t, lease.Save([]byte("sent")))
	}

	b.Close()
	for range 3 {
		got := storetest.Next(t, again.Adoptions)
		if got.Note != "sent" {
			t.Errorf("%s came back with the note %q", got.Key, got.Note)
		}
		storetest.WantLost(t, saved)
		got.Lease.Finish(storetest.Result)
		storetest.WantOutcome(t, a, got.Key, storetest.Result)
	}
	awaitEmptyIndex(t, v)
}

func TestALeftCallGoesToAnotherReplicaWhichGetsItsSignals(t *testing.T) {
	v := startValkey(t)
	a, leaver := holding(t, v.Addr)
	startDurable(t, a, "k").Leave()
	storetest.Must(t, a.Signal(t.Context(), "k", []byte("early")))
	wantNoAdoption(t, leaver)

	_, holder := holding(t, v.Addr)
	if got := storetest.Next(t, holder.Adoptions); len(got.Signals) != 1 || len(leaver.Signals) > 0 {
		t.Errorf("the adopter got %q, and the leaver %d signals", got.Signals, len(leaver.Signals))
	}
	storetest.Must(t, a.Signal(t.Context(), "k", []byte("late")))
	if got := storetest.Next(t, holder.Signals); got != "k late" {
		t.Errorf("got %q", got)
	}
}

func TestAReplicaThatLeavesCallsTakesNoneForAWhile(t *testing.T) {
	v := startValkey(t)
	a, holder := holding(t, v.Addr)
	b, _ := holding(t, v.Addr)
	mine, theirs, start := startDurable(t, a, "a"), startDurable(t, b, "b"), time.Now()
	mine.Leave()
	theirs.Leave()
	if storetest.Next(t, holder.Adoptions); time.Since(start) < testTiming.lease {
		t.Errorf("it adopted after %v", time.Since(start))
	}
}

func TestALongOutageMovesNoDurableCall(t *testing.T) {
	v := startValkey(t)
	network := v.Relay()
	a, first := holding(t, network.Addr)
	b, second := holding(t, v.Addr)
	running, finished := startDurable(t, a, "running"), startDurable(t, a, "finished")
	wantNoAdoption(t, first, second)

	v.Kill()
	if err := running.Save([]byte("sent")); !errors.Is(err, store.ErrUnavailable) {
		t.Errorf("got %v, want ErrUnavailable", err)
	}
	finished.Finish(storetest.Result)
	storetest.WantKnown(t, a, "running", store.Yes)
	storetest.WantOutcome(t, a, "running", abandoned) // An error would say that it did not start.
	network.DropRequests.Store(true)                  // So the other replica is back first.
	v.Restart()
	awaitLink(t, b, true)
	time.Sleep(200 * time.Millisecond)
	network.DropRequests.Store(false)

	wantNoAdoption(t, first, second)
	storetest.Must(t, running.Save([]byte("sent")))
	storetest.WantOutcome(t, b, "finished", storetest.Result)
}

// A replica that stalls between the index and the commit finds its entry gone.
// The commit must fail then, or nobody would ever adopt the call.
func TestACommitAfterTheEntryWasSweptFails(t *testing.T) {
	v := startValkey(t)
	a := replica(t, v.Addr)
	claimed := storetest.MustLease(t, a, "k").(*lease)
	l := &durableLease{store: a, key: "k", record: claimed.record, owner: claimed.owner, ttl: time.Hour}
	deadline, err := a.addToIndex(l.entry())
	storetest.Must(t, err)
	_, holder := holding(t, v.Addr)
	awaitEmptyIndex(t, v)
	if err := l.run(commitScript, deadline, nil); !errors.Is(err, store.ErrLeaseLost) || len(holder.Adoptions) > 0 {
		t.Errorf("got %v and %d adoptions", err, len(holder.Adoptions))
	}
}

func TestASaveThatWasHeldUpUndoesNothing(t *testing.T) {
	a := replica(t, startValkey(t).Addr)
	l := startDurable(t, a, "k").(*durableLease)
	l.writes.Add(1)
	storetest.Must(t, l.Save([]byte("sent")))
	l.writes.Add(-2)
	storetest.Must(t, l.Save([]byte("older")))
	storetest.WantRecord(t, a, "k", &store.Record{Note: []byte("sent")})
}

func TestAFlushChangesTheIDAndEndsDurableLeases(t *testing.T) {
	v := startValkey(t)
	a, _ := holding(t, v.Addr)
	before, _ := a.ID(t.Context())
	lease := startDurable(t, a, "k")
	v.Do("FLUSHALL")
	if after, err := a.ID(t.Context()); after == before || err != nil {
		t.Errorf("the id went from %q to %q, %v", before, after, err)
	}
	storetest.WantOutcome(t, a, "k", abandoned)
	storetest.WantLost(t, lease)
}

func TestAFullStoreStillMovesAndEndsDurableCalls(t *testing.T) {
	eachProgram(t, func(t *testing.T, v *valkeytest.Server) {
		a, _ := holding(t, v.Addr)
		b, holder := holding(t, v.Addr)
		lease := startDurable(t, a, "k")
		v.Do("CONFIG", "SET", "maxmemory", "1")
		_, _, err := a.Claim(t.Context(), storetest.DurableRequest("new"))
		storetest.WantFull(t, err, "maxmemory")
		lease.Leave()
		lease = storetest.Next(t, holder.Adoptions).Lease
		storetest.Must(t, lease.Save([]byte("sent")))
		storetest.Must(t, a.Signal(t.Context(), "k", []byte("cancel")))
		storetest.Next(t, holder.Signals)
		lease.Finish(store.Outcome{Head: []byte("h"), Body: storetest.Pattern(2 * smallBytes)})
		storetest.WantOutcome(t, b, "k", store.Outcome{Head: []byte("h"), BodyDropped: true})
		awaitEmptyIndex(t, v)
	})
}

func TestTheLastReleaseWaitsForADurableCall(t *testing.T) {
	v := startValkey(t)
	oldClaim, err := os.ReadFile("testdata/claim-3b7cd58.lua")
	storetest.Must(t, err)
	wantOldReplicaToGet := func(want string) {
		t.Helper()
		reply, err := v.Do("EVAL", string(oldClaim), "2", recordName("call", "k"), keyPrefix+"released:old",
			hexDigest("f"), "old", "1", "1", "1").AsStrSlice()
		if len(reply) > 1 {
			reply[1] = "OWNER"
		}
		if got := strings.Join(reply, " "); got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	}
	a := replica(t, v.Addr)
	startDurable(t, a, "k")
	a.Close()
	for range 2 {
		outlastLease()
		wantOldReplicaToGet("running")
	}
	_, holder := holding(t, v.Addr)
	lease := storetest.Next(t, holder.Adoptions).Lease
	wantOldReplicaToGet("running")
	lease.Finish(storetest.Result)
	wantOldReplicaToGet("done OWNER head 0 1 body")
}

// It is not parallel, because it counts goroutines.
func TestAPendingCallHasNoGoroutine(t *testing.T) {
	a, _ := holding(t, valkeytest.Start(t).Addr)
	before := runtime.NumGoroutine()
	for i := range 500 {
		startDurable(t, a, strconv.Itoa(i))
	}
	if added := runtime.NumGoroutine() - before; added > 10 {
		t.Errorf("%d more goroutines", added)
	}
}

// A repeat may have been told of the call while its claim was still failing.
func TestACallThatHasHadASignalIsAbandonedAndNotReleased(t *testing.T) {
	v := startValkey(t)
	a, _ := holding(t, v.Addr)
	b := replica(t, v.Addr)
	signalled, unseen := startDurable(t, a, "signalled"), startDurable(t, a, "unseen")
	storetest.Must(t, b.Signal(t.Context(), "signalled", []byte("keep")))
	signalled.Release()
	unseen.Release()
	awaitIdle(t, a)
	storetest.WantRecord(t, b, "signalled", &store.Record{Note: []byte("pending"), Outcome: &store.Outcome{Abandoned: true}})
	storetest.WantRecord(t, b, "unseen", nil)
	awaitEmptyIndex(t, v)
}
