// Package pause provides a sleep that can be interrupted.
package pause

import "time"

// For waits for duration, or until stop is closed. It reports whether stop is still open.
func For(stop <-chan struct{}, duration time.Duration) bool {
	select {
	case <-stop:
	case <-time.After(duration):
	}
	select {
	case <-stop:
		return false
	default:
		return true
	}
}
