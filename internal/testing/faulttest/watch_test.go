package faulttest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// watch records a WatchSessions stream, heartbeats aside.
type watch struct {
	stop context.CancelFunc
	// ended is closed when the stream has ended.
	ended chan struct{}

	mu       sync.Mutex
	received []*pb.WatchSessionsResponse
}

// subscribe opens a watch and waits for its first message.
func (r *rig) subscribe(req *pb.WatchSessionsRequest) *watch {
	r.Helper()
	ctx, stop := context.WithCancel(r.Context())
	w := &watch{stop: stop, ended: make(chan struct{})}
	stream, err := r.tools.WatchSessions(ctx, req)
	r.must(err)
	go func() {
		defer close(w.ended)
		for message, err := stream.Recv(); err == nil; message, err = stream.Recv() {
			if message.GetHeartbeat() == nil {
				w.mu.Lock()
				w.received = append(w.received, message)
				w.mu.Unlock()
			}
		}
	}()
	r.until("the watch opens", func() bool { return len(w.messages()) > 0 })
	return w
}

func (w *watch) messages() []*pb.WatchSessionsResponse {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.received)
}

// events describes the events of "fake" that start with prefix.
func (w *watch) events(prefix string) []string {
	var lines []string
	for _, message := range w.messages() {
		if e := message.GetEvent(); e.GetServer() == "fake" && strings.HasPrefix(describe(e), prefix) {
			lines = append(lines, describe(e))
		}
	}
	return lines
}

func (w *watch) String() string {
	var text strings.Builder
	messages := w.messages()
	for _, message := range messages[:min(len(messages), 60)] {
		if e := message.GetEvent(); e != nil {
			fmt.Fprintf(&text, "%s %s %s: %s\n", e.GetTime().AsTime().Format("05.000"), e.GetServer(), describe(e), e.GetCause())
		}
	}
	return text.String()
}

func describe(e *pb.ServerEvent) string {
	switch {
	case e.GetSession() != nil:
		return fmt.Sprintf("session %s %d", word(e.GetSession().GetState()), e.GetSession().GetGeneration())
	case e.GetServerState() != nil:
		return "server " + word(e.GetServerState().GetCurrent())
	case e.GetBreaker() != nil:
		return "breaker " + word(e.GetBreaker().GetCurrent())
	default:
		c := e.GetCatalog()
		return fmt.Sprintf("catalog +%v -%v ~%v", c.GetAdded(), c.GetRemoved(), c.GetChanged())
	}
}

// await waits for an event whose description starts with prefix.
func (r *rig) await(prefix string) {
	r.Helper()
	r.awaitN(1, prefix)
}

func (r *rig) awaitN(n int, prefix string) {
	r.Helper()
	r.until(fmt.Sprintf("%d events %q", n, prefix), func() bool { return len(r.watch.events(prefix)) >= n })
}

// history is watch.events once the watch has caught up with the present.
func (r *rig) history(prefix string) []string {
	r.Helper()
	recent := r.detail().GetRecentEvents()
	r.until("the watch catches up", func() bool {
		messages := r.watch.messages()
		return messages[len(messages)-1].GetEvent().GetSequence() >= recent[len(recent)-1].GetSequence()
	})
	return r.watch.events(prefix)
}
