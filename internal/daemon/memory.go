package daemon

import (
	"math"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/toolpool/toolpool/internal/budget"
)

// maxBallastBytes is how much garbage may gather beyond what the runtime would allow.
const maxBallastBytes = 32 << 20

// ballast makes a small heap look larger, since Go has no setting for the least size
// of a heap. Nearly all that a call allocates is garbage when it ends, and this saves
// most collections. It is never written, so it takes no real memory itself.
var ballast [][]byte

// memoryLimit returns the configured limit, or else the container's less a margin
// for what Go does not count, or else the default.
func memoryLimit(configured int64, container func() (uint64, error)) int64 {
	if configured > 0 {
		return configured
	}
	if limit, err := container(); err == nil && limit > 0 && limit <= math.MaxInt64 {
		return int64(limit / 5 * 4)
	}
	return budget.DefaultLimit
}

// limitMemory sets up the collector, as far as the operator has not, and returns the limit in force.
func limitMemory(configured int64) int64 {
	limit := memoryLimit(configured, memlimit.FromCgroup)
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit)
	}
	if os.Getenv("GOGC") == "" {
		// Go clears all of a block that overlaps used memory, so the ballast comes in pieces.
		const piece = 1 << 20
		for range min(maxBallastBytes, debug.SetMemoryLimit(-1)/16) / piece {
			ballast = append(ballast, make([]byte, piece))
		}
	}
	return limit
}
