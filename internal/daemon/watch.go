package daemon

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"time"
)

const (
	// pollInterval is also how long a file must stay unchanged before it is loaded.
	pollInterval = 300 * time.Millisecond
	// retryInterval paces new attempts after a refused reload. The cause may be
	// in a file that has never been loaded, and so is not being watched.
	retryInterval = 3 * time.Second
)

// stamps holds the file that each path led to at one time, or nil if there was none.
type stamps map[string]fs.FileInfo

func stamp(paths []string) stamps {
	s := make(stamps, len(paths))
	for _, path := range paths {
		s[path], _ = os.Stat(path)
	}
	return s
}

// stampUnchangedSince stamps files that were read after start. It leaves out
// those written since, because what was read of them may be out of date.
func stampUnchangedSince(start time.Time, paths []string) stamps {
	s := stamp(paths)
	maps.DeleteFunc(s, func(_ string, info fs.FileInfo) bool { return info != nil && info.ModTime().After(start) })
	return s
}

func (s stamps) equal(other stamps) bool {
	return maps.EqualFunc(s, other, func(a, b fs.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
	})
}

// watchFiles calls reload whenever the sources have changed and settled, and
// again for as long as it reports failure.
//
// It polls, because asking what a path leads to now covers a write, a rename, a
// swapped symlink anywhere in the path and a network file system alike.
func watchFiles(ctx context.Context, loaded stamps, sources func() []string, reload func(changed bool) (ok bool)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	previous, ok, attempted := loaded, true, time.Now()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		current := stamp(sources())
		settled, changed := current.equal(previous), !current.equal(loaded)
		previous = current
		if settled && (changed || !ok && time.Since(attempted) >= retryInterval) {
			loaded, ok, attempted = current, reload(changed), time.Now()
			ticker.Reset(pollInterval)
		}
	}
}
