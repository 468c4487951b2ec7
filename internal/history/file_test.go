package history

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/testing/testlog"
)

// fill writes count calls to the history at path, in batches as a busy service would.
func fill(t testing.TB, path string, limits Limits, start time.Time, count int) {
	h := New(InFile(path, quiet), limits, quiet)
	defer h.Close()
	for n := range count {
		if h.Add(callAt(start, n, Ordinary)); n%2000 == 0 {
			h.Flush(t.Context())
		}
	}
}

func TestTheFileIsPrivateAndStaysWithinItsSize(t *testing.T) {
	path, limits := filepath.Join(t.TempDir(), "history"), Limits{MaxBytes: 4 << 20}
	fill(t, path, limits, time.Now(), 80_000)
	info := must(os.Stat(path))(t)
	if info.Size() > int64(limits.MaxBytes+growthBytes) || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the file has %d bytes and mode %s", info.Size(), info.Mode())
	}
	page := must(open(t, InFile(path, quiet), limits).List(t.Context(), Query{Limit: 1, Wanted: all}))(t)
	equal(t, page.Records[0].RequestBytes, 79_999)
}

func TestRecordsWaitForALockedFile(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "history"), time.Now()
	first := open(t, InFile(path, quiet), Limits{})
	first.Add(callAt(now, 1, Ordinary))
	first.Flush(t.Context())

	second := open(t, InFile(path, quiet), Limits{})
	second.Add(callAt(now, 2, Ordinary))
	_, err := second.List(t.Context(), Query{Limit: 10, Wanted: all})
	equal(t, err, errLocked)
	first.Close()
	equal(t, numbers(t, second, Query{Limit: 10}), []int{2, 1})
}

func TestAnUnusableFileIsLeftAsItIs(t *testing.T) {
	now := time.Now()
	rewrite := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			equal(t, os.WriteFile(path, change(must(os.ReadFile(path))(t)), 0o600), nil)
		}
	}
	update := func(change func(*bolt.Tx) error) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			db := must(bolt.Open(path, 0o600, nil))(t)
			defer db.Close()
			equal(t, db.Update(change), nil)
		}
	}
	metaBytes := 2 * os.Getpagesize()
	for name, spoil := range map[string]func(*testing.T, string){
		"text":      rewrite(func([]byte) []byte { return []byte("notes\n") }),
		"cut short": rewrite(func(b []byte) []byte { return b[:2*metaBytes] }),
		"zeroed":    rewrite(func(b []byte) []byte { clear(b[metaBytes:]); return b }),
		"foreign":   update(func(tx *bolt.Tx) error { return tx.DeleteBucket([]byte(formatName)) }),
		"newer":     update(func(tx *bolt.Tx) error { return tx.Bucket([]byte(formatName)).Put([]byte("format"), []byte("2")) }),
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "history")
			fill(t, path, Limits{}, now, 3000)
			spoil(t, path)
			before := must(os.ReadFile(path))(t)

			var log testlog.Buffer
			h := open(t, InFile(path, slog.New(slog.NewTextHandler(&log, nil))), Limits{})
			h.Add(callAt(now, 5000, Ordinary))
			equal(t, numbers(t, h, Query{Limit: 10}), []int{5000})
			h.Close()
			equal(t, strings.Count(log.String(), "left as it is"), 1)
			equal(t, bytes.Equal(must(os.ReadFile(path))(t), before), true)
		})
	}
}

// The golden file must never be written again: every release has to read it.
func TestAFileOfFormat1Opens(t *testing.T) {
	made := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	want := []Record{callAt(made, 2, Started), callAt(made, 1, Ordinary), callAt(made, 0, Unauthenticated)}
	want[0].State, want[0].Execution, want[0].Started, want[0].Ended = "RUNNING", "", want[0].Ended, time.Time{}
	want[1].IsError, want[1].Provisional = true, true
	want[2].State, want[2].Reason, want[2].Execution = "FAILED", classify.Unauthenticated, classify.NotStarted
	path := filepath.Join(t.TempDir(), "history")
	equal(t, os.WriteFile(path, must(os.ReadFile("testdata/format1.db"))(t), 0o600), nil)
	h := open(t, InFile(path, quiet), Limits{Keep: 100 * 365 * 24 * time.Hour})
	equal(t, must(h.List(t.Context(), Query{Limit: 10, Wanted: all}))(t).Records, want)
}
