package pool

import (
	"context"
	"slices"
	"time"

	"github.com/toolpool/toolpool/classify"
)

const (
	maxWatchedURIBytes = 2 << 10
	// maxPendingChanges is how many changes a watcher may leave unread before an update
	// of a part of a resource is reported as one of the whole.
	maxPendingChanges = 32
)

// ResourceChangeKind says what a [ResourceChange] is about.
type ResourceChangeKind string

// The kinds of change.
const (
	ResourceUpdated     ResourceChangeKind = "RESOURCE_UPDATED"
	ResourceListChanged ResourceChangeKind = "RESOURCE_LIST_CHANGED"
	PromptListChanged   ResourceChangeKind = "PROMPT_LIST_CHANGED"
	// ToolListAnnounced is the server's word. An [Event] follows if the list turns out to differ.
	ToolListAnnounced ResourceChangeKind = "TOOL_LIST_ANNOUNCED"
)

// ResourceChange says that a resource or a list should be read again.
type ResourceChange struct {
	Kind ResourceChangeKind
	// URI is set for [ResourceUpdated]. It is a watched one, or a part of one.
	URI string
	// MayHaveMissed is set if the server did not report this, but toolpool could not
	// hear it for a while.
	MayHaveMissed bool
}

// ResourceWatcher follows resources and lists of one server. Changes that it has not
// read are merged, so it never slows the server or another watcher.
type ResourceWatcher struct {
	server *server
	uris   []string
	// scope is that of the watcher's user, if it has one.
	scope string
	wake  chan struct{}
	// stop undoes the watch for a shutdown.
	stop func() bool

	// The server's lock guards the rest. awaited holds the URIs whose subscription is
	// not yet in force, and open is set once there is none.
	awaited map[string]bool
	open    bool
	pending []ResourceChange
	failure *Failure
}

// WatchResources returns once the server has agreed to report updates of the URIs. The
// watcher also gets the changes of the server's lists of resources and prompts. Without
// URIs it gets only those, and neither wakes the server nor keeps it from idling out.
// The watcher has to be closed.
func (v View) WatchResources(ctx context.Context, server string, uris []string) (*ResourceWatcher, error) {
	if failure := checkWatch(server, uris); failure != nil {
		return nil, failure
	}
	c := &call{Call: Call{Server: server, User: v.user, Credential: v.credential}}
	if len(uris) == 0 {
		c.credential, c.sendsNothing = noCredential, true
	}
	if failure := v.pool.admit(ctx, c); failure != nil {
		return nil, failure
	}
	s := c.server
	defer s.leave()
	if len(uris) == 0 { // Such a watch outlasts the user's own server.
		s = s.root
	} else { // This waits for a session, or fails, as a call does.
		slot, failed := c.route.acquire(ctx)
		s.withLock(c.route.admission.recordLocked)
		if failed != nil {
			return nil, failed.failure.because(ctx)
		}
		s.withLock(func() {
			slot.ReleaseLocked(time.Now())
			s.queue.dispatchLocked(slot.Session)
		})
	}
	w := &ResourceWatcher{server: s, scope: c.scope(), uris: slices.Compact(slices.Sorted(slices.Values(uris))), wake: make(chan struct{}, 1), awaited: map[string]bool{}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := w.startLocked(ctx, c.request.Timeout); failure != nil {
		return nil, failure.because(ctx)
	}
	return w, nil
}

func checkWatch(server string, uris []string) *Failure {
	if server == "" {
		return refusal(classify.InvalidRequest, "server is empty.")
	}
	if len(uris) > maxSubscriptions {
		return refusal(classify.InvalidRequest, "The watch has %d URIs, and the limit is %d.", len(uris), maxSubscriptions)
	}
	for _, uri := range uris {
		if uri == "" || len(uri) > maxWatchedURIBytes {
			return refusal(classify.InvalidRequest, "A URI to watch has %d bytes, and must have 1 to %d.", len(uri), maxWatchedURIBytes)
		}
	}
	return nil
}

// startLocked releases the lock while it waits for the subscriptions.
func (w *ResourceWatcher) startLocked(ctx context.Context, timeout time.Duration) *Failure {
	s := w.server
	w.stop = context.AfterFunc(s.pool.open, func() { s.withLock(func() { w.endLocked(shuttingDown()) }) })
	if w.failure = s.subscriptions.joinLocked(w); w.failure != nil {
		w.stop()
	}
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for len(w.awaited) > 0 && w.failure == nil {
		if w.waitLocked(waiting); ctx.Err() != nil {
			w.endLocked(refusal(classify.Cancelled, "The watch was cancelled."))
		} else if waiting.Err() != nil {
			w.endLocked(unfinished(classify.Timeout, "Server %q did not agree to the subscription within %s.", s.name, timeout))
		}
	}
	w.open = true
	return w.failure
}

// Next waits for a change. It returns the error of ctx, after which it may be called
// again, or else the [*Failure] that ended the watch.
func (w *ResourceWatcher) Next(ctx context.Context) (ResourceChange, error) {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	for len(w.pending) == 0 {
		if w.failure != nil {
			return ResourceChange{}, w.failure
		}
		if ctx.Err() != nil {
			return ResourceChange{}, ctx.Err()
		}
		w.waitLocked(ctx)
	}
	change := w.pending[0]
	w.pending = slices.Delete(w.pending, 0, 1)
	return change, nil
}

// Close ends the watch. The server is told when a resource has no watcher left.
func (w *ResourceWatcher) Close() {
	w.server.withLock(func() { w.endLocked(refusal(classify.Cancelled, "The watch was closed.")) })
}

func (w *ResourceWatcher) waitLocked(ctx context.Context) {
	w.server.mu.Unlock()
	defer w.server.mu.Lock()
	select {
	case <-w.wake:
	case <-ctx.Done():
	}
}

// addLocked drops what may have been missed before the watch began.
func (w *ResourceWatcher) addLocked(change ResourceChange) {
	if (w.open || !change.MayHaveMissed) && !slices.Contains(w.pending, change) {
		w.pending = append(w.pending, change)
		wakeUp(w.wake)
	}
}

// endLocked does nothing to a watch that has ended.
func (w *ResourceWatcher) endLocked(failure *Failure) {
	if w.failure == nil {
		w.failure = failure
		w.stop()
		w.server.subscriptions.leaveLocked(w)
		wakeUp(w.wake)
	}
}
