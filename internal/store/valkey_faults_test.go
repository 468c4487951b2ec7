//go:build valkey

package store

import (
	"errors"
	"testing"
	"time"
)

var abandoned = Outcome{Abandoned: true}

// outlastLease sleeps until a lease that is not renewed has run out.
func outlastLease() { time.Sleep(testTiming.lease + testTiming.grace + 500*time.Millisecond) }

func TestARenewedLeaseOutlastsItsTerm(t *testing.T) {
	v := startValkey(t)
	a, b := replica(t, v.addr), replica(t, v.addr)
	lease := mustLease(t, a, "k")
	go func() {
		outlastLease()
		lease.Finish(result)
	}()
	wantOutcome(t, b, "k", result)
}

func TestAnOwnerThatIsCutOffAbandonsItsKeysForGood(t *testing.T) {
	v := startValkey(t)
	network := v.relay()
	a, b := replica(t, network.addr), replica(t, v.addr)
	finished, released := mustLease(t, a, "finished"), mustLease(t, a, "released")
	network.dropRequests.Store(true)
	for range 2 {
		wantOutcome(t, b, "finished", abandoned)
		wantOutcome(t, b, "released", abandoned)
	}

	network.dropRequests.Store(false)
	finished.Finish(result)
	released.Release()
	awaitIdle(t, a)
	wantOutcome(t, b, "finished", result)
	wantOutcome(t, b, "released", abandoned)
}

func TestLeasesEndWhileTheStoreIsDown(t *testing.T) {
	v := startValkey(t)
	a, b := replica(t, v.addr), replica(t, v.addr)
	mustLease(t, a, "before").Finish(result)
	finished, released, running := mustLease(t, a, "finished"), mustLease(t, a, "released"), mustLease(t, a, "running")
	wantCount(t, a, "turn", 1)

	v.kill()
	finished.Finish(result)
	released.Release()
	wantOutcome(t, a, "finished", result)
	wantFallback(t, a)
	wantCount(t, a, "turn", 2)
	outlastLease()

	v.start()
	awaitLink(t, b, true)
	wantOutcome(t, b, "before", result)
	wantOutcome(t, b, "finished", result)
	mustLease(t, b, "released").Release()
	wantWait(t, b, "running")
	running.Finish(result)
	wantOutcome(t, b, "running", result)
	wantCount(t, a, "turn", 3)
}

func TestARepeatWaitsForAnOwnerThatIsBackLaterThanTheStore(t *testing.T) {
	v := startValkey(t)
	network := v.relay()
	a, b := replica(t, network.addr), replica(t, v.addr)
	mustLease(t, a, "k")
	network.dropRequests.Store(true)
	outlastLease()
	wantWait(t, b, "k")
}

func TestAWaiterIsNeverToldThatARunningCallDidNotStart(t *testing.T) {
	v := startValkey(t)
	a, b := replica(t, v.addr), replica(t, v.addr)
	mustLease(t, a, "k")
	a.Close()
	v.do("HSET", recordName("call", "k"), "until", "0")
	go func() {
		// The mark shows that the waiter has asked; two more asks, that it has heard.
		for t.Context().Err() == nil {
			if mark, _ := v.try("HGET", recordName("call", "k"), "doubted").ToString(); mark == "1" {
				time.Sleep(10 * testTiming.retry)
				v.try("SHUTDOWN")
				return
			}
		}
	}()
	wantOutcome(t, b, "k", abandoned)
}

func TestAClaimWhoseReplyWasLostIsTakenBack(t *testing.T) {
	v := startValkey(t)
	network := v.relay()
	a, b := replica(t, network.addr), replica(t, v.addr)
	mustLease(t, a, "warm").Release() // so that the server knows the script
	network.dropReplies.Store(true)
	if _, _, err := a.Claim(t.Context(), "k", "f", time.Hour); !errors.Is(err, errNoReply) {
		t.Fatalf("got %v, want a lost reply", err)
	}
	if state, _ := v.do("HGET", recordName("call", "k"), "state").ToString(); state != "running" {
		t.Fatalf("the claim did not arrive: %q", state)
	}
	if _, _, err := a.Claim(t.Context(), "next", "f", time.Hour); !errors.Is(err, ErrUnavailable) || errors.Is(err, errNoReply) {
		t.Fatalf("got %v, want a refusal with no attempt", err)
	}
	wantFallback(t, a)

	network.dropReplies.Store(false)
	awaitIdle(t, a)
	mustLease(t, b, "k").Release()
}

func TestWritesThatArriveAfterTheirReleaseAreIgnored(t *testing.T) {
	s := replica(t, startValkey(t).addr)
	late := mustLease(t, s, "k").(*sharedLease)
	late.Release()
	for _, run := range []func() ([]string, error){
		func() ([]string, error) { return late.run(claimScript) },
		func() ([]string, error) { return late.run(writeScript) },
	} {
		_, err := run()
		must(t, err)
	}
	mustLease(t, s, "k").Release()
}

func TestAnOwnerRestoresARecordThatTheStoreLost(t *testing.T) {
	v := startValkey(t)
	a, b := replica(t, v.addr), replica(t, v.addr)
	lease := mustLease(t, a, "k")
	v.do("FLUSHALL")
	eventually(t, "the record", func() bool { return v.try("HGET", recordName("call", "k"), "state").Error() == nil })
	wantWait(t, b, "k")
	lease.Finish(result)
	wantOutcome(t, b, "k", result)
}

func TestAFullStoreRefusesNewKeysAndEndsRunningCalls(t *testing.T) {
	v := startValkey(t)
	a, b := replica(t, v.addr), replica(t, v.addr)
	lease := mustLease(t, a, "running")
	v.do("CONFIG", "SET", "maxmemory", "1")
	_, _, err := a.Claim(t.Context(), "new", "f", time.Hour)
	wantFull(t, err, "maxmemory")
	wantCount(t, a, "k", 1)
	lease.Finish(result)
	wantOutcome(t, b, "running", result)
	wantOutcome(t, replica(t, v.addr), "running", result)
}

func TestAReadOnlyStoreIsDownUntilItIsPromoted(t *testing.T) {
	v := startValkey(t)
	s := replica(t, v.addr)
	primary, port := listen(t) // one that never answers
	defer primary.Close()
	v.do("REPLICAOF", "127.0.0.1", port)
	wantFallback(t, s)
	v.do("REPLICAOF", "NO", "ONE")
	awaitLink(t, s, true)
	mustLease(t, s, "down").Release()
}

func TestOpenedWhileDownAndFoundLater(t *testing.T) {
	v := startValkey(t)
	v.kill()
	var log logBuffer
	s, err := Open("redis://:"+password+"@"+v.addr, log.logger())
	must(t, err)
	defer s.Close()
	wantFallback(t, s)
	v.start()
	eventually(t, "recovery", func() bool { return log.has("available again") })
	mustLease(t, s, "down").Release()
}

func TestANewCauseOfAnOutageIsReported(t *testing.T) {
	v := startValkey(t)
	v.kill()
	var log logBuffer
	s, err := Open("redis://:wrong@"+v.addr, log.logger())
	must(t, err)
	defer s.Close()
	eventually(t, "the first cause", func() bool { return log.has("unavailable") })
	v.start()
	eventually(t, "the second cause", func() bool { return log.has("WRONGPASS") })
}

func TestAFullStoreStillRenewsOAuthTokens(t *testing.T) {
	v := startValkey(t)
	s := replica(t, v.addr)
	v.do("CONFIG", "SET", "maxmemory", "1")
	unlock, err := s.Lock(t.Context(), "k")
	must(t, err)
	defer unlock()
	must(t, s.Save(t.Context(), "k", []byte("token")))
	if record, err := s.Load(t.Context(), "k"); string(record) != "token" {
		t.Fatalf("loaded %q, %v", record, err)
	}
}

func TestAValueWhoseReplyWasLostIsTakenAtMostOnce(t *testing.T) {
	v := startValkey(t)
	network := v.relay()
	a, b := replica(t, network.addr), replica(t, v.addr)
	must(t, a.Stash(t.Context(), "warm", []byte("v"), time.Hour)) // so that the server knows the script
	network.dropReplies.Store(true)
	if err := a.Stash(t.Context(), "k", []byte("v"), time.Hour); !errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v, want ErrUnavailable", err)
	}
	network.dropReplies.Store(false)
	awaitLink(t, a, true)
	wantTaken(t, b, "k", []byte("v"))
	wantTaken(t, a, "k", nil)
}
