package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/spelling"
)

// refreshWait bounds a listing's wait for a list whose lifetime has passed.
const refreshWait = 250 * time.Millisecond

// ListTools returns the known tools of the named servers, or of all if none is
// named, ordered by server. It wakes servers as a call does, but waits only for
// those on their first connect.
func (p *Pool) ListTools(ctx context.Context, names []string) ([]Listing, error) {
	all := len(names) == 0
	if all {
		names = p.ServerNames()
	}
	var servers []*server
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		s, failure := p.find(name)
		if failure == nil {
			servers = append(servers, s)
		} else if !all {
			return nil, failure
		}
	}
	began, giveUpAt := time.Now(), beforeDeadline(ctx)
	refreshes := make([]<-chan struct{}, len(servers))
	for i, s := range servers {
		refreshes[i] = s.wakeForListing()
	}
	listings := make([]Listing, len(servers))
	for i, s := range servers {
		config := s.config.Load()
		until := began.Add(config.firstConnectWait)
		if !giveUpAt.IsZero() {
			until = earliest(until, giveUpAt)
		} else if len(servers) > 1 { // One slow server must not hold up the list of all.
			until = began.Add(config.ReadyWait)
		}
		listings[i] = s.listing(ctx, began, until, refreshes[i])
	}
	if ctx.Err() != nil {
		return nil, refusal(classify.Cancelled, "The listing was cancelled.")
	}
	return listings, nil
}

// wakeForListing takes mu, and returns the refresh that the listing caused, if any.
func (s *server) wakeForListing() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pool.open.Err() != nil {
		return nil
	}
	if s.leastLoaded() == nil {
		s.outage.wanted = s.countShared(SessionConnecting) == 0
		s.activate("A listing needs it.")
		return nil
	}
	s.lastUsed = time.Now()
	list, age := s.catalog.Load().list, time.Since(s.refresh.ended)
	if list == nil || list.TTL < 0 || age < list.TTL {
		return nil
	}
	return s.demandRefresh()
}

// listing takes mu.
func (s *server) listing(ctx context.Context, began, until time.Time, refresh <-chan struct{}) Listing {
	fresh := refresh == nil || await(ctx, refresh, began.Add(refreshWait))
	s.mu.Lock()
	defer s.mu.Unlock()
	for waiting := true; waiting && s.state == ServerConnecting; {
		changed := s.changed
		s.mu.Unlock()
		waiting = await(ctx, changed, until)
		s.mu.Lock()
	}
	known := s.catalog.Load()
	fresh = fresh && s.state == ServerReady && known.list != nil && !s.refresh.failed
	listing := Listing{Server: s.name, State: s.state, Stale: !fresh, Tools: known.visible, Warning: known.warning}
	if known.list == nil && len(known.visible) == 0 {
		listing.Warning = cmp.Or(s.lastError, s.sentence("has not listed its tools yet")) + s.stalledBy()
	}
	return listing
}

// await reports whether done was closed by the deadline.
func await(ctx context.Context, done <-chan struct{}, deadline time.Time) bool {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case <-done:
	case <-ctx.Done():
	}
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// findTool looks the call's tool up in the current list, unless that is done.
// Without a list the call goes ahead, as one that is not safe to repeat.
func (c *call) findTool(ctx context.Context) *Failure {
	s := c.server
	list := s.catalog.Load().list
	if c.request.Method != methodCallTool || list != nil && list == c.list {
		return nil
	}
	if !c.config.Tools.allows(c.Tool) {
		return c.toolNotFound()
	}
	if list != nil && list.Tools[c.Tool] == nil {
		if failure := s.awaitRefresh(ctx, c.config.ReadyWait); failure != nil {
			return failure
		}
		list = s.catalog.Load().list
	}
	if c.list, c.request.Tool = list, nil; list == nil {
		return nil
	}
	if c.request.Tool = list.Tools[c.Tool]; c.request.Tool == nil {
		return c.toolNotFound()
	}
	return nil
}

// awaitRefresh takes mu, and has the tools listed again for a call. If that
// refresh loses its session, it waits for the next.
func (s *server) awaitRefresh(ctx context.Context, limit time.Duration) *Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &s.refresh
	deadline, before := time.Now().Add(limit), r.count
	for refresh := s.demandRefresh(); refresh != nil; refresh = cmp.Or(r.running, r.next) {
		s.mu.Unlock()
		inTime := await(ctx, refresh, deadline)
		s.mu.Lock()
		if !inTime || r.count != before || s.unusable() != nil {
			break
		}
	}
	if ctx.Err() != nil {
		return cancelled(s.name)
	}
	return s.unusable()
}

func (c *call) toolNotFound() *Failure {
	failure := refusal(classify.ToolNotFound, "Server %q has no tool named %q.", c.Server, c.Tool)
	known := c.server.catalog.Load()
	if known.warning != "" {
		failure.Message += " " + known.warning
	}
	visible := known.visible
	names := make([]string, len(visible))
	for i, tool := range visible {
		names[i] = tool.Name
	}
	failure.Similar = spelling.Closest(c.Tool, names)
	return failure
}
