package pause

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stop, start := make(chan struct{}), time.Now()
		time.AfterFunc(3*time.Second, func() { close(stop) })
		if !For(stop, time.Second) || time.Since(start) != time.Second {
			t.Errorf("a full pause ended after %v", time.Since(start))
		}
		if For(stop, time.Hour) || time.Since(start) != 3*time.Second {
			t.Errorf("an interrupted pause ended after %v", time.Since(start))
		}
		for range 100 {
			if For(stop, 0) {
				t.Fatal("a timer that was due won over a closed channel")
			}
		}
	})
}
