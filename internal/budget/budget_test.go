package budget

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// inBubble gives test a budget with 16 MiB for small requests, 32 MiB for new work and
// 48 MiB for work and results. All of it has to be back at the end.
func inBubble(t *testing.T, test func(t *testing.T, b *Budget)) {
	synctest.Test(t, func(t *testing.T) {
		b := New(64 * mib)
		test(t, b)
		if u := b.Usage(); u.Small != 0 || u.Work != 0 || u.Results != 0 || u.Waiting != 0 {
			t.Errorf("left in use: %+v", u)
		}
	})
}

func admitted(t *testing.T, b *Budget, bytes int) *Hold {
	t.Helper()
	h := b.NewHold()
	if !h.Admit(t.Context(), bytes) {
		t.Fatalf("%d bytes were refused at %+v", bytes, b.Usage())
	}
	return h
}

func TestNewWorkWaitsBrieflyAndLeavesRoomForTheRest(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		first, second, began := admitted(t, b, 32*mib), b.NewHold(), time.Now()
		defer second.Release()
		if second.Admit(t.Context(), mib) || time.Since(began) != maxWait {
			t.Errorf("want a refusal after %s; it is %s later", maxWait, time.Since(began))
		}
		if !b.TakeSmall(16*mib, Owner{}) || b.TakeSmall(1, Owner{}) || !second.AwaitResult(nil, 16*mib) {
			t.Errorf("small requests and results lack their own room: %+v", b.Usage())
		}
		b.ReturnSmall(16*mib, Owner{})
		time.AfterFunc(maxWait/2, first.Release)
		if !second.Admit(t.Context(), mib) {
			t.Error("room that came during the wait was not granted")
		}
	})
}

func TestOneCallerLeavesRoomForTheSmallRequestsOfOthers(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		var greedy, quiet atomic.Int64
		if !b.TakeSmall(12*mib, Owner{Caller: &greedy}) || b.TakeSmall(1, Owner{Caller: &greedy}) || !b.TakeSmall(4*mib, Owner{Caller: &quiet}) {
			t.Errorf("the callers hold %d and %d bytes", greedy.Load(), quiet.Load())
		}
		b.ReturnSmall(12*mib, Owner{Caller: &greedy})
		b.ReturnSmall(4*mib, Owner{Caller: &quiet})
		var ada, bob atomic.Int64
		if !b.TakeSmall(8*mib, Owner{&greedy, &ada}) || b.TakeSmall(1, Owner{&greedy, &ada}) || !b.TakeSmall(4*mib, Owner{&greedy, &bob}) {
			t.Fatal("a user must get half of the room, and no more")
		}
		b.ReturnSmall(8*mib, Owner{&greedy, &ada})
		b.ReturnSmall(4*mib, Owner{&greedy, &bob})
	})
}

func TestOnlySoMuchWorkWaits(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		defer admitted(t, b, 32*mib).Release()
		var all sync.WaitGroup
		for range 100 {
			all.Go(func() { b.NewHold().Admit(t.Context(), mib) })
		}
		synctest.Wait()
		if u := b.Usage(); u.Waiting != 32 || u.Refused != 68 {
			t.Errorf("got %+v, want 32 waiting and 68 refused", u)
		}
		all.Wait()
	})
}

func TestResultsThatAllNeedToGrowEndOneByOne(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		var readers sync.WaitGroup
		for range 6 {
			readers.Go(func() {
				h := b.NewHold()
				defer h.Release()
				for _, more := range []int{8 * mib, 24 * mib, 96 * mib} {
					h.AwaitResult(nil, more)
					if used := b.Usage().Results; used > (48+120)*mib {
						t.Errorf("%d MiB are in use, so two results are past the limit", used/mib)
					}
					time.Sleep(time.Second)
				}
			})
		}
		readers.Wait()
	})
}

func TestAHoldLastsUntilItsLastShare(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		request := admitted(t, b, mib)
		job := b.Share(With(context.Background(), request))
		request.Release()
		reader := b.NewHold()
		reader.AwaitResult(nil, mib)
		reader.MoveResult(job)
		if u := b.Usage(); u.Work != mib || u.Results != mib {
			t.Errorf("got %+v, want the job to hold its request and its result", u)
		}
		job.Release()
		reader.AwaitResult(nil, mib)
		reader.MoveResult(job) // A late result has nobody to release it.
	})
}

func TestOnlyAStalledPeerIsDroppedAndOnlyUnderPressure(t *testing.T) {
	inBubble(t, func(t *testing.T, b *Budget) {
		var stalledDropped atomic.Bool
		stalled := b.NewPeer(func() { stalledDropped.Store(true) })
		slow := b.NewPeer(func() { t.Error("a peer that reads was dropped") })
		stalled.Begin(20*mib, nil)
		time.Sleep(time.Hour)
		reading := slow.Begin(28*mib, nil)
		if stalledDropped.Load() {
			t.Error("a peer was dropped with room to spare")
		}
		h := b.NewHold()
		defer h.Release()
		var waiting sync.WaitGroup
		waiting.Go(func() { h.AwaitResult(nil, 30*mib) })
		for range 10 {
			time.Sleep(stallTime - time.Second)
			reading.Progress()
		}
		if u := b.Usage(); !stalledDropped.Load() || u.Results != 28*mib || u.Waiting != 1 {
			t.Errorf("got %+v, want the stalled peer's bytes gone and the result waiting", u)
		}
		reading.End()
		waiting.Wait()
	})
}

func TestAPeerWithOtherAnswersToLoseIsDroppedLater(t *testing.T) {
	nothing := func(*Peer) {}
	reads := func(p *Peer) {
		other := p.Begin(mib, nil)
		other.Progress()
		other.End()
	}
	calls := func(p *Peer) { p.BeginCall(); p.EndCall() }
	for name, test := range map[string]struct {
		eachSecond  func(*Peer)
		resultWaits bool
		want        time.Duration
	}{
		"it does nothing else":           {nothing, false, stallTime},
		"it reads":                       {reads, false, busyStallTime},
		"it reads, and a result waits":   {reads, true, busyStallTime},
		"its calls run":                  {(*Peer).BeginCall, false, busyStallTime},
		"its calls are answered":         {calls, false, busyStallTime},
		"its calls may wait on the room": {(*Peer).BeginCall, true, stallTime},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, b *Budget) {
				began, dropped := time.Now(), make(chan time.Duration, 1)
				p, h := b.NewPeer(func() { dropped <- time.Since(began) }), b.NewHold()
				defer h.Release()
				p.Begin(48*mib, nil)
				var waiting sync.WaitGroup
				if test.resultWaits {
					waiting.Go(func() { h.AwaitResult(nil, mib) })
				}
				for len(dropped) == 0 {
					test.eachSecond(p)
					time.Sleep(time.Second)
					h.TryAdmit(mib)
					synctest.Wait()
				}
				waiting.Wait()
				if got := <-dropped; got != test.want {
					t.Errorf("it was dropped after %s, want %s", got, test.want)
				}
			})
		})
	}
}
