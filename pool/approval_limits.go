package pool

import (
	"maps"
	"sync"

	"github.com/toolpool/toolpool/classify"
)

// maxWaiting bounds the calls that wait for approval in one process. Their arguments
// take at most one part in waitingShare of the budget's size.
const maxWaiting, waitingShare = 10_000, 16

// waitingCalls counts the calls that wait for approval in this process, and keeps them within their limits.
type waitingCalls struct {
	pool *Pool

	mu    sync.Mutex
	calls map[*waitingCall]struct{}
	// The rest are its sums.
	total    usage
	byScope  map[string]usage
	byServer map[string]int
}

// waitingCall is not found by its id, which a repeat of the call may have too.
type waitingCall struct {
	id, server, scope string
	bytes             int
}

type usage struct{ calls, bytes int }

func (u usage) plus(calls, bytes int) usage { return usage{u.calls + calls, u.bytes + bytes} }

func (all *waitingCalls) ids() (ids []string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for w := range all.calls {
		ids = append(ids, w.id)
	}
	return ids
}

func (all *waitingCalls) counts() map[string]int {
	all.mu.Lock()
	defer all.mu.Unlock()
	return maps.Clone(all.byServer)
}

// admit counts a call that is about to wait, if there is room. End it with forget.
func (all *waitingCalls) admit(n *note) (*waitingCall, *Failure) {
	limit, ofServer := usage{maxWaiting, int(all.pool.Budget().Size() / waitingShare)}, maxWaiting
	if s, _ := all.pool.find(n.Server); s != nil {
		ofServer = s.config.Load().MaxPending
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	total, own := all.total.plus(1, n.Approval.Bytes), all.byScope[n.scope()].plus(1, n.Approval.Bytes)
	switch {
	case all.byServer[n.Server] >= ofServer:
		return nil, refusal(classify.Overloaded, "Server %q has %d calls that wait for approval, and max_pending is %d.", n.Server, all.byServer[n.Server], ofServer)
	case total.calls > limit.calls || total.bytes > limit.bytes:
		return nil, refusal(classify.Overloaded, "The calls that wait for approval are at their limit of %d calls or %d bytes.", limit.calls, limit.bytes)
	case n.scope() != "" && (own.calls > limit.calls/2 || own.bytes > limit.bytes/2):
		return nil, refusal(classify.Overloaded, "This caller's calls that wait for approval are at their limit of %d calls or %d bytes.", limit.calls/2, limit.bytes/2)
	}
	return all.addLocked(n), nil
}

// adopt counts a call that already waits, whatever the limits.
func (all *waitingCalls) adopt(n *note) *waitingCall {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.addLocked(n)
}

func (all *waitingCalls) addLocked(n *note) *waitingCall {
	if all.calls == nil {
		all.calls, all.byScope, all.byServer = map[*waitingCall]struct{}{}, map[string]usage{}, map[string]int{}
	}
	w := &waitingCall{n.ID, n.Server, n.scope(), n.Approval.Bytes}
	all.calls[w] = struct{}{}
	all.countLocked(w, 1)
	return w
}

// forget does nothing if w is nil.
func (all *waitingCalls) forget(w *waitingCall) {
	if w == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.calls, w)
	all.countLocked(w, -1)
}

func (all *waitingCalls) countLocked(w *waitingCall, calls int) {
	all.total = all.total.plus(calls, calls*w.bytes)
	if all.byScope[w.scope] = all.byScope[w.scope].plus(calls, calls*w.bytes); all.byScope[w.scope].calls == 0 {
		delete(all.byScope, w.scope)
	}
	if all.byServer[w.server] += calls; all.byServer[w.server] == 0 {
		delete(all.byServer, w.server)
	}
}
