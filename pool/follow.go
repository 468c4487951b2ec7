package pool

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/store"
)

const (
	// A call that another replica holds is read this often.
	pollInterval = 200 * time.Millisecond
	// maxRounds bounds the continuations that are followed from a call's first record.
	maxRounds = 1000
)

// view is a call as it stands. A call that has asked questions through CallTool has a
// record for each continuation, and its view is that of the last, with the first's id.
type view struct {
	note
	key string
	end ending
	// changed is nil unless this process holds the call.
	changed <-chan struct{}
}

// look reads a call. It never starts one.
func (all *records) look(ctx context.Context, ref CallRef, watcher *callWatcher) (*view, *Failure) {
	key := storeKey(ref.User.Scope(ref.Caller), ref.Server, ref.IdempotencyKey, "")
	if ref.ID != "" {
		key = recordKeyOf(ref.ID)
	}
	first, failure := all.lookAt(ctx, key, watcher)
	if failure != nil {
		return nil, failure
	}
	// A later call may have used the key, or the id may be that of a repeat.
	if first == nil || ref.ID != "" && ref.ID != first.ID {
		return nil, callNotFound()
	}
	// A record of the release before notes has nothing but its outcome.
	first.Caller, first.Server = cmp.Or(first.Caller, ref.Caller), cmp.Or(first.Server, ref.Server)
	last := first
	for rounds := 0; last.Next != "" && rounds < maxRounds; rounds++ {
		next, failure := all.lookAt(ctx, last.Next, watcher)
		if failure != nil {
			return nil, failure
		} else if next == nil {
			break
		}
		next.ID, next.Created, next.Started = first.ID, first.Created, first.Started
		last = next
	}
	return last, nil
}

// lookAt returns nil if the store does not know the key.
func (all *records) lookAt(ctx context.Context, key string, watcher *callWatcher) (*view, *Failure) {
	v := &view{key: key}
	if key == "" {
		return nil, nil
	}
	if r := all.heldHere(key); r != nil {
		if v.note, v.changed = r.observe(watcher); v.changed != nil {
			return v, nil
		}
	}
	stored, err := all.pool.store.Peek(ctx, key, true)
	if err != nil {
		failure := unfinished(classify.StoreUnavailable, "The call cannot be read: %v.", err)
		failure.unreadable = errors.Is(err, store.ErrUnreadable)
		return nil, failure
	} else if stored == nil {
		return nil, nil
	}
	if v.State = CallRunning; len(stored.Note) > 0 {
		if v.note, err = decodeNote(stored.Note); err != nil {
			failure := unfinished(classify.Internal, "The stored call cannot be read: %v.", err)
			failure.unreadable = true
			return nil, failure
		}
	}
	if stored.Outcome != nil {
		if failure := drawForStored(ctx, stored.Outcome); failure != nil {
			return nil, failure
		}
		v.end.result, v.end.failure = replay(stored.Outcome)
		info := v.end.info()
		if info.Replayed, info.CallID = false, v.ID; !v.State.Ended() { // Else an answer whose result has expired stays completed.
			v.State = v.end.state()
		}
		if s, _ := all.pool.find(v.Server); s != nil && v.end.result != nil {
			v.end.result.MaxBytes = cmp.Or(v.MaxResultBytes, s.config.Load().MaxResultBytes)
		}
	}
	return v, nil
}

func callNotFound() *Failure {
	return unfinished(classify.CallNotFound, "There is no such call. It may have expired, or the store may have lost it.")
}

// errDone ends a follow.
var errDone = errors.New("done")

// follow hands a call to see, now and whenever it may have changed, until see or
// notify returns an error. notify, if set, gets the progress and logs in between; of
// a call on another replica, only the latest progress. errDone is returned as nil.
func (all *records) follow(ctx context.Context, ref CallRef, see func(*view) error, notify func(Notification) error) error {
	var watcher *callWatcher
	if notify != nil {
		watcher = &callWatcher{backlog: make(chan Notification, maxBacklog)}
		defer watcher.detach()
	}
	var err error
	for progress, first := "", true; err == nil; first = false {
		v, failure := all.look(ctx, ref, watcher)
		if failure != nil {
			return failure
		}
		if first {
			err = see(v)
		}
		if notify != nil && err == nil && v.Progress != progress && (first || v.changed == nil && watcher.record == nil) {
			err = notify(Notification{Method: methodProgress, Params: []byte(v.Progress)})
		}
		if progress = v.Progress; !first && err == nil {
			if err = watcher.flush(notify); err == nil {
				err = see(v)
			}
		}
		if err == nil {
			err = all.awaitChange(ctx, v, watcher, notify)
		}
	}
	if errors.Is(err, errDone) {
		return nil
	}
	return err
}

func (all *records) awaitChange(ctx context.Context, v *view, watcher *callWatcher, notify func(Notification) error) error {
	var poll <-chan time.Time
	var backlog <-chan Notification
	if v.changed == nil {
		poll = time.After(pollInterval)
	}
	if watcher != nil {
		backlog = watcher.backlog
	}
	for {
		select {
		case notification := <-backlog:
			if err := watcher.pass(notification, notify); err != nil {
				return err
			}
		case <-v.changed:
			return nil
		case <-poll:
			return nil
		case <-ctx.Done():
			return unfinished(classify.Cancelled, "The wait for the call was cancelled. The call goes on.").because(ctx)
		case <-all.pool.life.Done():
			return unfinished(classify.ShuttingDown, "toolpool is shutting down. Ask for the call again.")
		}
	}
}

func (w *callWatcher) pass(notification Notification, notify func(Notification) error) error {
	w.bytes.Add(-int64(len(notification.Params)))
	return notify(notification)
}

// flush passes on what came before a change of state. w may be nil.
func (w *callWatcher) flush(notify func(Notification) error) (err error) {
	if w == nil {
		return nil
	}
	for waiting := len(w.backlog); waiting > 0 && err == nil; waiting-- {
		err = w.pass(<-w.backlog, notify)
	}
	return err
}

// awaitView returns the call once wanted accepts it, or as it stands when the wait is over.
func (all *records) awaitView(ctx context.Context, ref CallRef, wait time.Duration, wanted func(*view) bool) (*view, error) {
	if failure := ref.check(); failure != nil {
		return nil, failure
	}
	last, failure := all.look(ctx, ref, nil)
	if failure != nil || wait <= 0 || wanted(last) {
		return last, asError(failure)
	}
	until := time.Now().Add(wait)
	if giveUpAt := beforeDeadline(ctx); !giveUpAt.IsZero() {
		until = earliest(until, giveUpAt)
	}
	waiting, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	err := all.follow(waiting, ref, func(v *view) error {
		if last = v; wanted(v) {
			return errDone
		}
		return nil
	}, nil)
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		if now, failure := all.look(ctx, ref, nil); failure == nil { // For the latest progress.
			last = now
		}
		return last, nil
	}
	return last, err
}
