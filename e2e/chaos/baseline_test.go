//go:build linux

package chaos_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolpool/toolpool/internal/testing/wait"
)

// A scrape counts its own goroutines, which come and go as it counts. It often
// reads too many and now and then too few, so no single reading may decide.
const (
	baselineReadings = 40
	restedReadings   = 10
	// idleWait outlasts the spare connections that the handshakes leave.
	idleWait = 5 * time.Second
)

func (u usage) within(limit usage) bool {
	return u.goroutines <= limit.goroutines && u.descriptors <= limit.descriptors && u.children <= limit.children
}

// measureBaseline returns the lower quartile of each count at rest.
func measureBaseline(sample func() usage) usage {
	time.Sleep(idleWait)
	var samples []usage
	for range baselineReadings {
		samples = append(samples, sample())
		time.Sleep(100 * time.Millisecond)
	}
	quartile := func(field func(usage) int) int { return sorted(samples, field)[len(samples)/4] }
	return usage{
		goroutines:  quartile(func(u usage) int { return u.goroutines }),
		descriptors: quartile(func(u usage) int { return u.descriptors }),
		children:    quartile(func(u usage) int { return u.children }),
	}
}

// awaitBaseline returns a reading within the baseline once there have been
// enough of them, or else the last one that was above it.
func awaitBaseline(sample func() usage, baseline usage) usage {
	var within []usage
	var above usage
	if wait.Within(wait.Patience, func() bool {
		if now := sample(); now.within(baseline) {
			within = append(within, now)
		} else {
			above = now
		}
		return len(within) == restedReadings
	}) {
		return within[len(within)-1]
	}
	return above
}

func TestStrayReadingsDecideNothing(t *testing.T) {
	rest := usage{goroutines: 285, descriptors: 65, children: 6}
	for name, tc := range map[string]struct {
		after usage
		leaks bool
	}{
		"no leak":        {rest, false},
		"one goroutine":  {usage{goroutines: 286, descriptors: 65, children: 6}, true},
		"one descriptor": {usage{goroutines: 285, descriptors: 66, children: 6}, true},
		"one child":      {usage{goroutines: 285, descriptors: 65, children: 7}, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				baseline := measureBaseline(blurred(rest))
				if baseline != rest {
					t.Errorf("the baseline is %+v, want %+v", baseline, rest)
				}
				if rested := awaitBaseline(blurred(tc.after), baseline); rested.within(baseline) == tc.leaks {
					t.Errorf("%+v was read as %+v", tc.after, rested)
				}
			})
		})
	}
}

// blurred reads too few goroutines twice, and too many every other time.
func blurred(actual usage) func() usage {
	readings := 0
	return func() usage {
		read := actual
		if readings++; readings == 3 || readings == 20 {
			read.goroutines -= 2
		} else {
			read.goroutines += readings % 2
		}
		return read
	}
}
