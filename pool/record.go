package pool

import (
	"bytes"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

// A watcher that is further behind than either of these loses progress and logs.
const maxBacklog, maxBacklogBytes = 256, 1 << 20

// record is a call's entry in the store while this process holds its lease. Readers
// here see it at once, and those of other replicas through the store.
type record struct {
	pool  *Pool
	key   string
	lease store.Lease
	// lost is set once the store has said that another replica has adopted the call.
	lost atomic.Bool
	// ended is the ending of a call that needed approval, for the requests that follow it.
	ended atomic.Pointer[ending]
	// credential is that of the latest request that made, repeated or continued the call.
	// It is never stored, so a successor has none until such a request comes.
	credential atomic.Pointer[credential]

	// saving is held from a change of the note until the store has it, so that
	// changes arrive in their order.
	saving sync.Mutex

	mu   sync.Mutex
	note note
	// changed, if a reader has asked for it, is closed at the next change of state.
	changed  chan struct{}
	watchers map[*callWatcher]struct{}
	// onSignal gets the signals. Until it is set, they wait in signals.
	onSignal func(signal)
	signals  []signal
	// cancelled is set by CancelCall, kept by StartCall, and left once the call's request has gone.
	cancelled, kept, left bool
	closed                bool
}

func (r *record) read() note {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.note
}

// save changes the note durably. Readers see the change only if that works.
func (r *record) save(change func(*note)) error {
	r.saving.Lock()
	defer r.saving.Unlock()
	n := r.read()
	before := n.State
	change(&n)
	if err := r.lease.Save(encode(n)); err != nil {
		return r.noteLoss(err)
	}
	r.mu.Lock()
	n.Progress = r.note.Progress
	r.note = n
	r.announceLocked()
	r.mu.Unlock()
	if n.State != before {
		r.pool.calls.callChanged(n.status(ending{}))
	}
	return nil
}

func (r *record) payload() ([]byte, error) {
	encoded, err := r.lease.Payload()
	return encoded, r.noteLoss(err)
}

func (r *record) noteLoss(err error) error {
	if errors.Is(err, store.ErrLeaseLost) {
		r.lost.Store(true)
	}
	return err
}

func (r *record) announceLocked() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// notify runs on the session's reader.
func (r *record) notify(notification Notification) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	if notification.Method == methodProgress {
		r.note.Progress = briefProgress(notification.Params)
		if r.saving.TryLock() { // A note from before a save must not follow it.
			r.lease.Post(encode(r.note))
			r.saving.Unlock()
		}
	}
	for watcher := range r.watchers {
		watcher.offer(notification)
	}
}

// listen has each signal for the call handled, beginning with those that have waited.
func (r *record) listen(onSignal func(signal)) {
	r.mu.Lock()
	waited := r.signals
	r.onSignal, r.signals = onSignal, nil
	r.mu.Unlock()
	for _, s := range waited {
		onSignal(s)
	}
}

func (r *record) signal(s signal) {
	r.mu.Lock()
	r.cancelled, r.kept = r.cancelled || s.Cancel, r.kept || s.Keep
	onSignal := r.onSignal
	if onSignal == nil && !s.Keep {
		r.signals = append(r.signals, s)
	}
	r.mu.Unlock()
	if onSignal != nil {
		onSignal(s)
	}
}

// keep returns once the call's ending is sure to be stored, or its key has been freed.
func (r *record) keep() {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.signal(signal{Keep: true})
}

// noteLeft records that no request will report the call's end, unless it has ended.
func (r *record) noteLeft() (ended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.left = !r.closed
	return r.closed
}

// finish stores the call's ending. A call that did not start frees its key instead,
// unless somebody has been told of it and may ask again. next is the record that
// would continue a pause.
func (r *record) finish(end ending, next string) {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	n, kept, cancel := r.note, r.kept, r.cancelled
	r.mu.Unlock()
	unsent := end.failure != nil && end.failure.Execution == classify.NotStarted
	if unsent && cancel { // A refusal that came first would be replayed as if it might still pass.
		*end.failure = Failure{Reason: classify.Cancelled, Execution: classify.NotStarted, Message: cancelled(n.Server).Message, Info: end.failure.Info, keyChecked: true}
	}
	n.end(end)
	n.Next, end.info().CallID = next, n.ID

	if unsent && !kept && !cancel && !n.isStarted() {
		r.lease.Release()
	} else {
		outcome := toStore(end.result, end.failure)
		outcome.Note = encode(n)
		r.lease.Finish(outcome)
	}
	if n.Approval.Expires != 0 {
		r.ended.Store(&end)
	}
	if left := r.close(); left || n.isStarted() {
		r.pool.calls.callChanged(n.status(end))
	}
}

// close sends the readers to the store, and reports whether the request had left.
func (r *record) close() (left bool) {
	r.pool.calls.records.byKey.CompareAndDelete(r.key, r)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.announceLocked()
	return r.left
}

// observe returns the note and a channel that is closed at its next change, and
// passes the call's notifications to the watcher, if any. The channel is nil if the
// record is closed.
func (r *record) observe(watcher *callWatcher) (note, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return note{}, nil
	}
	if r.changed == nil {
		r.changed = make(chan struct{})
	}
	if watcher != nil {
		if r.watchers == nil {
			r.watchers = map[*callWatcher]struct{}{}
		}
		r.watchers[watcher], watcher.record = struct{}{}, r
	}
	return r.note, r.changed
}

// callWatcher carries notifications from a session's reader, which must never wait,
// to a reader that may.
type callWatcher struct {
	// record is the one that it was last attached to.
	record  *record
	backlog chan Notification
	bytes   atomic.Int64
}

func (w *callWatcher) offer(notification Notification) {
	size := int64(len(notification.Params))
	if len(w.backlog) < cap(w.backlog) && w.bytes.Load()+size <= maxBacklogBytes {
		w.bytes.Add(size)
		w.backlog <- Notification{notification.Method, bytes.Clone(notification.Params)}
	}
}

func (w *callWatcher) detach() {
	if r := w.record; r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.watchers, w)
	}
}
