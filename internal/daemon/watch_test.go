package daemon

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// watched is a file under watchFiles, and what each reload read from it.
type watched struct {
	t    *testing.T
	path string

	mu      sync.Mutex
	refuses bool
	read    []string
}

func newWatched(t *testing.T) *watched {
	w := &watched{t: t, path: filepath.Join(t.TempDir(), "file")}
	w.write("first")
	return w
}

func (w *watched) start(loaded stamps) {
	go watchFiles(w.t.Context(), loaded, func() []string { return []string{w.path} }, func(bool) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		content, _ := os.ReadFile(w.path)
		w.read = append(w.read, string(content))
		return !w.refuses
	})
}

func (w *watched) write(content string) {
	if err := os.WriteFile(w.path, []byte(content), 0o600); err != nil {
		w.t.Fatal(err)
	}
}

func (w *watched) refuse(refuses bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refuses = refuses
}

// after lets time pass, and checks the reloads that it brought.
func (w *watched) after(wait time.Duration, want ...string) {
	w.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Equal(w.read, want) {
		w.t.Errorf("reloads read %q, want %q", w.read, want)
	}
	w.read = nil
}

func TestWatchWaitsUntilAFileHasSettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		w.start(stamp([]string{w.path}))
		w.after(time.Minute)
		for size := range 4 {
			w.write(strings.Repeat("x", size))
			w.after(pollInterval)
		}
		w.after(time.Minute, "xxx")
	})
}

func TestWatchSeesARenameOfTheSameSizeAndAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, next := newWatched(t), newWatched(t)
		loaded := stamp([]string{w.path})
		w.start(loaded)
		next.write("other")
		if err := os.Chtimes(next.path, time.Time{}, loaded[w.path].ModTime()); err != nil {
			t.Fatal(err)
		}
		if err := os.Rename(next.path, w.path); err != nil {
			t.Fatal(err)
		}
		w.after(time.Minute, "other")
	})
}

func TestWatchRetriesARefusedReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		w.start(stamp([]string{w.path}))
		w.refuse(true)
		w.write("imports a missing file")
		w.after(retryInterval, "imports a missing file")
		w.refuse(false)
		w.after(time.Minute, "imports a missing file")
	})
}

func TestWatchSeesAWriteDuringTheFirstLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		written := stamp([]string{w.path})[w.path].ModTime()
		w.start(stampUnchangedSince(written.Add(-time.Millisecond), []string{w.path}))
		w.after(time.Minute, "first")
	})
}
