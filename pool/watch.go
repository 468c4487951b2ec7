package pool

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/toolpool/toolpool/classify"
)

// Watcher follows a pool's events. It holds no resources and never slows the
// pool. It is not safe for concurrent use.
type Watcher struct {
	pool     *Pool
	include  func(server string) bool
	position uint64
	opening  *Snapshot
}

// Watch follows the servers that include accepts, or all if it is nil. With an
// empty token it opens with a snapshot. With one from [Watcher.Token] it gets
// exactly the events after that, or else a snapshot with HistoryLost.
func (p *Pool) Watch(token string, include func(server string) bool) (*Watcher, error) {
	w := &Watcher{pool: p, include: include}
	if include == nil {
		w.include = everyServer
	}
	if token == "" {
		w.opening = w.takeSnapshot(false)
		return w, nil
	}
	instance, position, _ := strings.Cut(token, ".")
	var err error
	if w.position, err = strconv.ParseUint(position, 10, 64); err != nil || len(token) > maxKeyBytes {
		return nil, refusal(classify.InvalidRequest, "The resume token %.64q is not one that toolpool issues.", token)
	}
	if instance != p.events.Instance || p.events.After(w.position).Lost {
		w.opening = w.takeSnapshot(true)
	}
	return w, nil
}

func everyServer(string) bool { return true }

// Token resumes a watch just after what Next has returned or skipped.
func (w *Watcher) Token() string {
	return w.pool.events.Instance + "." + strconv.FormatUint(w.position, 10)
}

// Next waits for the next update, which must not be changed. If ctx ends first
// it returns ctx.Err(), and can be called again. After the pool's last event it
// returns a [*Failure] with the reason SHUTTING_DOWN.
func (w *Watcher) Next(ctx context.Context) (Update, error) {
	if snapshot := w.opening; snapshot != nil {
		w.opening = nil
		return Update{Snapshot: snapshot}, nil
	}
	for {
		switch next := w.pool.events.After(w.position); {
		case next.Lost:
			return Update{Snapshot: w.takeSnapshot(true)}, nil
		case next.Event != nil:
			if w.position++; w.include(next.Event.Server) {
				return Update{Event: next.Event}, nil
			}
		case next.Wait == nil:
			return Update{}, shuttingDown()
		default:
			select {
			case <-next.Wait:
			case <-ctx.Done():
				return Update{}, ctx.Err()
			}
		}
	}
}

func (w *Watcher) takeSnapshot(historyLost bool) *Snapshot {
	snapshot := &Snapshot{HistoryLost: historyLost, Instance: w.pool.events.Instance}
	snapshot.Servers, w.position = w.snapshot()
	return snapshot
}

// snapshot returns statuses that show exactly the events up to a position. It
// locks one server at a time, and reads again those that changed meanwhile.
func (w *Watcher) snapshot() ([]Status, uint64) {
	p, statuses := w.pool, map[string]Status{}
	position := p.events.Position()
	for stale := p.ServerNames(); ; {
		for _, name := range stale {
			delete(statuses, name)
			if s, _ := p.find(name); s != nil && w.include(name) {
				s.withLock(func() {
					if !s.goneLocked() {
						statuses[name] = s.statusLocked()
					}
				})
			}
		}
		if stale, position = w.changedSince(position, statuses); len(stale) == 0 {
			byName := func(a, b Status) int { return strings.Compare(a.Name, b.Name) }
			return slices.SortedFunc(maps.Values(statuses), byName), position
		}
	}
}

// changedSince returns the servers with events after a position, and the
// position of the last of those events.
func (w *Watcher) changedSince(position uint64, known map[string]Status) ([]string, uint64) {
	p, changed := w.pool, map[string]bool{}
	for last := p.events.Position(); position < last; position++ {
		next := p.events.After(position)
		if next.Lost {
			return slices.AppendSeq(p.ServerNames(), maps.Keys(known)), last
		}
		if w.include(next.Event.Server) {
			changed[next.Event.Server] = true
		}
	}
	return slices.Collect(maps.Keys(changed)), position
}
