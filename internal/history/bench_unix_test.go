//go:build unix

package history

import (
	"fmt"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// reportCPU adds the CPU time of the whole process from now on, background work included.
func reportCPU(b *testing.B) (stop func()) {
	used := func() int64 {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	start := used()
	return func() { b.ReportMetric(float64(used()-start)/float64(b.N), "cpu-ns/op") }
}

// BenchmarkAdd writes batches of 4,000, which is 20,000 calls a second. A full
// history also drops a record for each that it takes.
func BenchmarkAdd(b *testing.B) {
	for _, bench := range []struct {
		name     string
		maxBytes int
	}{{"memory", 0}, {"file", 1 << 30}, {"full-file", 8 << 20}} {
		b.Run(bench.name, func(b *testing.B) {
			const before = 80_000
			storage, now := InMemory(), time.Now()
			if path := filepath.Join(b.TempDir(), "history"); bench.maxBytes > 0 {
				fill(b, path, Limits{MaxBytes: bench.maxBytes}, now, before)
				storage = InFile(path, quiet)
			}
			h := open(b, storage, Limits{MaxBytes: bench.maxBytes})
			defer reportCPU(b)()
			for n := before; b.Loop(); n++ {
				if h.Add(callAt(now, n^63, Ordinary)); n%4000 == 0 { // 64 calls at a time end in reverse.
					h.Flush(b.Context())
				}
			}
			h.Flush(b.Context())
		})
	}
}

func BenchmarkLargeFile(b *testing.B) {
	for _, count := range []int{100_000, 1_000_000} {
		path, now := filepath.Join(b.TempDir(), "history"), time.Now()
		fill(b, path, Limits{}, now, count)
		get := func(b *testing.B, h *History, n int) {
			if must(h.Get(b.Context(), callAt(now, n*7919%count, Ordinary).ID))(b) == nil {
				b.Fatal("a record is missing")
			}
		}
		b.Run(fmt.Sprint("open/", count), func(b *testing.B) {
			defer reportCPU(b)()
			for b.Loop() {
				h := New(InFile(path, quiet), Limits{}, quiet)
				get(b, h, 0)
				h.Close()
			}
		})
		h := open(b, InFile(path, quiet), Limits{})
		b.Run(fmt.Sprint("get/", count), func(b *testing.B) {
			defer reportCPU(b)()
			for n := 0; b.Loop(); n++ {
				get(b, h, n)
			}
		})
		b.Run(fmt.Sprint("page/", count), func(b *testing.B) {
			defer reportCPU(b)()
			for b.Loop() {
				must(h.List(b.Context(), Query{Limit: 100, Wanted: all}))(b)
			}
		})
	}
}
