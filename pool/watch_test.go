package pool

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/toolpool/toolpool/classify"
)

// A token is refused, or gets a snapshot that says so, or resumes where it says.
func FuzzResumeToken(f *testing.F) {
	for _, seed := range []string{"ours.0", "ours.2", "ours.3", "ours.4", "ours.18446744073709551615", "ours.-1", "other.1", "junk"} {
		f.Add(seed)
	}
	p, err := New(Options{StateDir: f.TempDir()})
	if err != nil {
		f.Fatal(err)
	}
	defer p.Shutdown(context.Background())
	p.events.Instance = "ours"
	for range 3 {
		event := &Event{}
		p.events.Add(event, &event.Sequence)
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	f.Fuzz(func(t *testing.T, token string) {
		w, err := p.Watch(token, nil)
		if err != nil {
			if failure, ok := errors.AsType[*Failure](err); !ok || failure.Reason != classify.InvalidRequest {
				t.Fatal(err)
			}
			return
		}
		position := w.shared.position
		update, _ := w.Next(ended)
		switch {
		case update.Snapshot != nil:
			if update.Snapshot.HistoryLost != (token != "") {
				t.Errorf("HistoryLost is %v", update.Snapshot.HistoryLost)
			}
		case !strings.HasPrefix(token, "ours."):
			t.Error("it was taken for one of ours")
		case update.Event == nil && position != 3, update.Event != nil && update.Event.Sequence != position+1:
			t.Errorf("after %d came %+v", position, update.Event)
		}
	})
}

func TestASnapshotCoversTheLastServerIfThatLeavesMeanwhile(t *testing.T) {
	beforeConnect(t, plainHTTP, func(b *bubble) {
		opened := make(chan *Watcher)
		b.mu.Lock() // The watch takes its position, and then waits to learn the servers' names.
		go func() { opened <- b.watchAs(User{}, "") }()
		for range 1000 {
			runtime.Gosched()
		}
		last := &Event{Server: "s", State: &StateChange{Previous: ServerDraining, Current: ServerStopped}}
		b.events.Add(last, &last.Sequence)
		b.mu.Unlock()
		b.is("the watch's position", (<-opened).shared.position, b.events.Position())
	})
}
