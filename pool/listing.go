package pool

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// refreshWait bounds a listing's wait for a list whose lifetime has passed.
const refreshWait = 250 * time.Millisecond

// ListTools returns the known tools of the named servers, or of all if none is
// named, ordered by server. It wakes servers as a call does, but waits only for
// those on their first connect. For names that a filter yields, and that may be
// none, use [Pool.ListToolsWhere].
func (p *Pool) ListTools(ctx context.Context, names []string) ([]Listing, error) {
	if len(names) == 0 {
		return p.ListToolsWhere(ctx, func(string) bool { return true })
	}
	var servers []*server
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		s, failure := p.find(name)
		if failure != nil {
			return nil, failure
		}
		servers = append(servers, s)
	}
	return listTools(ctx, servers)
}

// ListToolsWhere is [Pool.ListTools] for the servers that include accepts.
func (p *Pool) ListToolsWhere(ctx context.Context, include func(server string) bool) ([]Listing, error) {
	var servers []*server
	for _, name := range p.ServerNames() {
		if s, _ := p.find(name); s != nil && include(name) {
			servers = append(servers, s)
		}
	}
	return listTools(ctx, servers)
}

// KnownTool returns a tool from a server's last known list, or the zero Tool. It wakes no server.
func (p *Pool) KnownTool(server, name string) Tool {
	if s, _ := p.find(server); s != nil {
		tools := s.tools.known.Load().visible
		if i, found := slices.BinarySearchFunc(tools, name, func(t Tool, name string) int { return cmp.Compare(t.Name, name) }); found {
			return tools[i]
		}
	}
	return Tool{}
}

func listTools(ctx context.Context, servers []*server) ([]Listing, error) {
	began, giveUpAt := time.Now(), beforeDeadline(ctx)
	refreshes := make([][]<-chan struct{}, len(servers))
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
		refreshed := true
		for _, done := range refreshes[i] {
			refreshed = await(ctx, done, began.Add(refreshWait)) && refreshed
		}
		listings[i] = s.listing(ctx, until, refreshed)
	}
	if ctx.Err() != nil {
		return nil, refusal(classify.Cancelled, "The listing was cancelled.").because(ctx)
	}
	return listings, nil
}

// wakeForListing returns the refreshes that the listing caused.
func (s *server) wakeForListing() (refreshes []<-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pool.draining() {
		return nil
	}
	for _, e := range s.endpoints.active {
		if e.backend.WakeLocked("A listing needs it."); e.readyLocked() && e.catalog.expiredLocked() {
			if done := e.catalog.demandLocked(); done != nil {
				refreshes = append(refreshes, done)
			}
		}
	}
	return refreshes
}

// listing waits until a given time for a first connect.
func (s *server) listing(ctx context.Context, until time.Time, refreshed bool) Listing {
	s.mu.Lock()
	defer s.mu.Unlock()
	for waiting := true; waiting && s.state == ServerConnecting; {
		waiting = s.awaitLocked(ctx, s.changed, until)
	}
	known, best := s.tools.known.Load(), s.endpoints.bestLocked()
	fresh := refreshed && s.state == ServerReady && known.list != nil && !best.catalog.failed
	listing := Listing{Server: s.name, State: s.state, Stale: !fresh, Tools: known.visible, Warning: known.warning}
	switch {
	case known.list != nil || len(known.visible) > 0:
	case s.unusableLocked() != nil:
		listing.Warning = s.unusableLocked().Message
	case s.state == ServerConnecting || s.state == ServerReconnecting:
		listing.Warning = best.backend.OutageLocked().Message
	default:
		listing.Warning = cmp.Or(best.backend.StatusLocked().LastError, s.env.Sentence("has not listed its tools yet"))
	}
	return listing
}
