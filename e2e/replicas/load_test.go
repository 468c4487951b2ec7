package replicas

import (
	"maps"
	"slices"
	"sync"
	"testing"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/testing/wait"
)

const callers = 16

// load is steady traffic through HAProxy. In each round a caller reads a balance
// and sends one payment twice at once, so that replicas race for its key.
type load struct {
	*cluster
	stop    func()
	callers sync.WaitGroup

	mu           sync.Mutex
	rounds       int
	keyed, plain map[string]int     // calls by ending
	receipts     map[string]receipt // by payment; zero until it has one
}

func (c *cluster) startLoad() *load {
	stopped := make(chan struct{})
	l := &load{cluster: c, keyed: map[string]int{}, plain: map[string]int{}, receipts: map[string]receipt{}}
	l.stop = sync.OnceFunc(func() {
		close(stopped)
		l.callers.Wait()
	})
	c.t.Cleanup(l.stop)
	for range callers {
		l.callers.Go(func() {
			for {
				select {
				case <-stopped:
					return
				default:
					l.round()
				}
			}
		})
	}
	l.runFor(200)
	return l
}

func (l *load) round() {
	id := newID()
	var calls sync.WaitGroup
	for _, call := range []*pb.CallToolRequest{payment(id), payment(id), request("balance", id)} {
		calls.Go(func() { l.send(id, call) })
	}
	calls.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rounds++
}

func (l *load) send(id string, call *pb.CallToolRequest) {
	client := l.balanced
	if call.GetIdempotencyKey() != "" {
		client = l.withKeys
	}
	reply, err := client.CallTool(as(l.t, "agent"), call)
	got := receiptOf(reply)
	if err == nil && got.ID != id {
		l.t.Errorf("call %s got the answer %v", id, reply)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if call.GetIdempotencyKey() == "" {
		l.plain[ending(err)]++
		return
	}
	l.keyed[ending(err)]++
	if first := l.receipts[id]; first == (receipt{}) {
		l.receipts[id] = got
	} else if err == nil && got != first {
		l.t.Errorf("payment %s has two receipts: %v and %v", id, first, got)
	}
}

// runFor waits for that many more rounds.
func (l *load) runFor(rounds int) {
	l.t.Helper()
	rounds += l.count(func() int { return l.rounds })
	wait.Until(l.t, "the load to go on", func() bool { return l.count(func() int { return l.rounds }) >= rounds })
}

func (l *load) count(read func() int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return read()
}

// allowed lists the endings that a fault may cause, besides a result.
type allowed struct{ keyed, plain, later []string }

// finish ends the load and checks how its calls ended. Then it repeats every
// payment, and checks that none has run twice.
func (l *load) finish(failures allowed) {
	l.t.Helper()
	l.runFor(200)
	l.stop()
	wantOnly(l.t, "keyed calls", l.keyed, failures.keyed)
	wantOnly(l.t, "plain calls", l.plain, failures.plain)

	l.keyed = map[string]int{}
	ids := slices.Collect(maps.Keys(l.receipts))
	for batch := range slices.Chunk(ids, len(ids)/callers+1) {
		l.callers.Go(func() {
			for _, id := range batch {
				l.send(id, payment(id))
			}
		})
	}
	l.callers.Wait()
	wantOnly(l.t, "later repeats", l.keyed, failures.later)

	doubles := 0
	for _, id := range ids {
		if l.bank.runsOf(id) > 1 {
			doubles++
		}
	}
	l.t.Logf("keys: %d, double runs: %d", len(ids), doubles)
	if doubles > 0 {
		l.t.Fail()
	}
}

func wantOnly(t *testing.T, what string, endings map[string]int, failures []string) {
	t.Helper()
	t.Logf("%s: %v", what, endings)
	for ending, calls := range endings {
		if ending != "result" && !slices.Contains(failures, ending) {
			t.Errorf("%d %s ended in %s", calls, what, ending)
		}
	}
}
