package file

import (
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/memory"
	"github.com/toolpool/toolpool/internal/testing/storetest"
)

var typical = store.Outcome{Head: storetest.Pattern(120), Note: storetest.Pattern(200), Body: storetest.Pattern(100)}

func openForBenchmark(b *testing.B, path string) *Store {
	s, err := Open(path, memory.DefaultSize, discard)
	if err != nil {
		b.Fatal(err)
	}
	return s
}

// BenchmarkKeyedCalls claims and finishes with 64 calls in flight.
func BenchmarkKeyedCalls(b *testing.B) {
	s := openForBenchmark(b, filepath.Join(b.TempDir(), "store.db"))
	defer s.Close()
	finishMany(b, s, b.N, typical)
}

// fill writes ended calls in large transactions, which is quicker than making the calls.
func fill(b *testing.B, s *Store, records int) {
	const step = 2000
	for first := 0; first < records; first += step {
		if err := s.db.Load().update(func(t tables) (err error) {
			for i := first; i < first+step && err == nil; i++ {
				err = t.finish(digestOf(strconv.Itoa(i)), &record{TTL: time.Hour}, typical, time.Now())
			}
			return err
		}); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkLargeFile(b *testing.B) {
	for _, records := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(records), func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "store.db")
			s := openForBenchmark(b, path)
			fill(b, s, records)
			b.Run("peek", func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					if found, err := s.Peek(b.Context(), strconv.Itoa(i%records), true); found == nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(s.db.Load().usedBytes())/float64(records), "B/record")
			})
			s.Close()
			b.Run("open", func(b *testing.B) {
				for b.Loop() {
					openForBenchmark(b, path).Close()
				}
			})
		})
	}
}
