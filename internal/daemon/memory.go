package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/toolpool/toolpool/internal/pause"
)

const (
	// maxGCPercent trades some MiB for far fewer collections: the live heap is
	// usually small, and nearly all that a call allocates is garbage when it ends.
	// A large heap gets less, down to the runtime's default.
	maxGCPercent, minGCPercent = 400, 100
	maxGarbageBytes            = 128 << 20
	// With manyServers or more, the process starts under the runtime's default.
	// Otherwise the garbage of connecting them all at once would set the peak of memory.
	manyServers = 200
	tunePeriod  = 5 * time.Second

	// The process is idle if it allocates less than idleBytes in idlePeriod.
	idlePeriod = 10 * time.Second
	idleBytes  = 1 << 20
	// releaseBytes is the least garbage that is worth a collection.
	releaseBytes = 4 << 20
)

// tuneMemory manages the collector until ctx ends, unless the operator does.
func tuneMemory(ctx context.Context, servers int) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	if servers < manyServers {
		debug.SetGCPercent(maxGCPercent)
	}
	go followLiveHeap(ctx)
	go releaseWhenIdle(ctx)
}

func followLiveHeap(ctx context.Context) {
	for pause.For(ctx.Done(), tunePeriod) {
		debug.SetGCPercent(gcPercent(counter("/gc/heap/live:bytes")))
	}
}

func gcPercent(liveBytes uint64) int {
	return int(min(max(100*maxGarbageBytes/(liveBytes+1), minGCPercent), maxGCPercent))
}

// releaseWhenIdle gives back what the last burst of calls left behind. The
// runtime would keep a heap the size of its target for good.
func releaseWhenIdle(ctx context.Context) {
	var previous, released uint64
	for pause.For(ctx.Done(), idlePeriod) {
		allocated := counter("/gc/heap/allocs:bytes")
		if allocated-previous < idleBytes && allocated-released >= releaseBytes {
			runtime.GC() // Pooled buffers outlive one collection.
			debug.FreeOSMemory()
			released = allocated
		}
		previous = allocated
	}
}

func counter(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
