package daemon

import (
	"testing"
	"testing/synctest"
	"time"
)

var garbage []byte

func TestMemoryIsReleasedOnceWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		go releaseWhenIdle(t.Context())
		collects := func(wait time.Duration) bool {
			before := counter("/gc/cycles/forced:gc-cycles")
			time.Sleep(wait)
			synctest.Wait()
			return counter("/gc/cycles/forced:gc-cycles") > before
		}
		for range 3 {
			garbage = make([]byte, releaseBytes)
			if collects(idlePeriod) {
				t.Errorf("collected while allocating %d bytes a period", len(garbage))
			}
		}
		if !collects(idlePeriod) {
			t.Error("released nothing when idle")
		}
		if collects(time.Minute) {
			t.Error("collected again, with nothing to release")
		}
	})
}

func TestALargeHeapGetsALowerTarget(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 8 << 20: 400, 50 << 20: 255, 1 << 30: 100} {
		if got := gcPercent(live); got != want {
			t.Errorf("gcPercent(%d) = %d, want %d", live, got, want)
		}
	}
}
