// Package timer provides a timer that lets go of its function.
//
// Go removes a stopped timer from its heap lazily. Until then the timer keeps all
// that its function refers to, such as a large result that the budget no longer counts.
package timer

import (
	"sync/atomic"
	"time"
)

// Timer can be stopped and reset as usual, until it is released.
type Timer struct {
	*time.Timer
	run atomic.Pointer[func()]
}

// AfterFunc is [time.AfterFunc] for a function that refers to a call.
func AfterFunc(delay time.Duration, run func()) *Timer {
	t := &Timer{}
	t.run.Store(&run)
	t.Timer = time.AfterFunc(delay, func() {
		if run := t.run.Load(); run != nil {
			(*run)()
		}
	})
	return t
}

// Release stops the timer for good.
func (t *Timer) Release() {
	t.Stop()
	t.run.Store(nil)
}
