package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// gcPercent trades some MiB for far fewer collections: the live heap is small,
	// and nearly all that a call allocates is garbage when it ends.
	gcPercent = 400

	// The process is idle if it allocates less than idleBytes in idlePeriod.
	idlePeriod = 10 * time.Second
	idleBytes  = 1 << 20
	// releaseBytes is the least garbage that is worth a collection.
	releaseBytes = 4 << 20
)

// tuneMemory manages the collector until ctx ends, unless the operator does.
func tuneMemory(ctx context.Context) {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
		go releaseWhenIdle(ctx)
	}
}

// releaseWhenIdle gives back what the last burst of calls left behind. The
// runtime would keep a heap the size of its target for good.
func releaseWhenIdle(ctx context.Context) {
	var previous, released uint64
	for {
		select {
		case <-time.After(idlePeriod):
		case <-ctx.Done():
			return
		}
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
