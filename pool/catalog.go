package pool

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	// Refreshes are at least minRefreshGap apart. The gap doubles while they fail
	// or find nothing new, unless a caller is waiting for one.
	minRefreshGap = time.Second
	maxRefreshGap = 30 * time.Second
	// maxChangedNames bounds each list in an event.
	maxChangedNames = 256
)

// catalog is what is known of a server's tools. It is never changed, only replaced.
type catalog struct {
	// list is nil until the server, as it is now configured and running, has listed.
	list *upstream.ToolList
	// visible is the last known list, filtered and ordered by name.
	visible []Tool
	// warning is set if that list was cut at a limit.
	warning string
}

// refresh is the state of keeping the catalog current.
type refresh struct {
	// next is set while a refresh is wanted, and running while one is under way.
	// Each is closed when its refresh has ended.
	next, running chan struct{}
	// gap is how long after the last refresh the next may start.
	gap             time.Duration
	ended, demanded time.Time
	// requested is when the list in use was asked for.
	requested time.Time
	failed    bool
	// refused is set if the last one failed for want of credentials.
	refused bool
	// count is how many have ended with a list or a failure of their own.
	count uint64
}

type listResult struct {
	list      *upstream.ToolList
	failed    *upstream.Reply
	requested time.Time
}

func fetchTools(ctx context.Context, dialer *upstream.Dialer, conn *upstream.Session) *listResult {
	requested := time.Now()
	list, failed := conn.ListTools(ctx)
	if failed != nil && failed.Verdict().Recovery == classify.RefreshCredentials && dialer.Refresh(ctx, failed) {
		list, failed = conn.ListTools(ctx)
	}
	return &listResult{list, failed, requested}
}

// toolsChanged notes that the list may be out of date.
func (s *server) toolsChanged(session *session) {
	if !session.private {
		s.wantRefresh()
	}
}

func (s *server) wantRefresh() {
	if s.refresh.next == nil {
		s.refresh.next = make(chan struct{})
	}
	s.wakeSupervisor()
}

// demandRefresh returns a channel that is closed when the list is as fresh as
// the rate limit allows, or nil if it is so already.
func (s *server) demandRefresh() <-chan struct{} {
	r := &s.refresh
	if !s.active && s.unusable() == nil {
		// The list came from a private session, and only shared ones refresh it.
		s.activate("A call names a tool that is not listed.")
	} else if s.leastLoaded() == nil {
		return nil
	}
	if r.next == nil && time.Since(r.demanded) < minRefreshGap {
		return r.running
	}
	s.hurryRefresh()
	return r.next
}

// hurryRefresh starts a refresh as soon as the rate limit allows.
func (s *server) hurryRefresh() {
	r := &s.refresh
	if now := time.Now(); now.Sub(r.demanded) >= minRefreshGap {
		r.demanded, r.gap = now, 0
	}
	r.gap = min(r.gap, minRefreshGap)
	s.wantRefresh()
}

// listIsCurrent takes mu, and reports whether nothing suggests that the list has
// changed: it has not expired, and neither the server nor a new session has
// called for another.
func (s *server) listIsCurrent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, list := &s.refresh, s.catalog.Load().list
	return list != nil && r.next == nil && r.running == nil && (list.TTL < 0 || time.Since(r.requested) < list.TTL)
}

// listSince takes mu, and returns a list that was asked for after a given time, or
// nil if none can be had within limit.
func (s *server) listSince(ctx context.Context, since time.Time, limit time.Duration) *upstream.ToolList {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, deadline := &s.refresh, time.Now().Add(limit)
	for before := r.count; r.requested.Before(since); {
		if r.failed && r.count != before || s.unusable() != nil {
			return nil
		}
		refresh := r.running
		if refresh == nil {
			s.activate("A call needs its tools listed again.")
			s.hurryRefresh()
			refresh = r.next
		}
		s.mu.Unlock()
		inTime := await(ctx, refresh, deadline)
		s.mu.Lock()
		if !inTime {
			return nil
		}
	}
	return s.catalog.Load().list
}

func (s *server) refreshIfDue(plan *agenda) {
	r, session := &s.refresh, s.leastLoaded()
	if r.next == nil || r.running != nil || session == nil || !plan.due(r.ended.Add(r.gap)) {
		return
	}
	r.running, r.next = r.next, nil
	s.pool.workers.Go(func() {
		ctx, cancel := context.WithTimeoutCause(session.life, s.config.Load().ConnectTimeout, upstream.ErrTimeout)
		defer cancel()
		listed := fetchTools(ctx, session.dialer, session.conn)
		s.locked(func() { s.refreshed(session, listed) })
	})
}

func (s *server) refreshed(session *session, listed *listResult) {
	if failed := listed.failed; failed != nil && session.state == SessionReady {
		if recovery := failed.Verdict().Recovery; recovery == classify.Reconnect || recovery == classify.RenewSession {
			s.lose(session, lossOf(recovery), failed.Detail)
		} else if failed.HTTPStatus != 0 {
			s.startProbe(session, afterFailure)
		}
	}
	if session.state == SessionReady && session.life.Err() == nil { // A shutdown ends life first.
		s.takeTools(listed)
		s.updateState(cmp.Or(s.lastError, "The server answered."))
	} else {
		s.wantRefresh()
	}
	close(s.refresh.running)
	s.refresh.running = nil
	s.wakeSupervisor()
}

// dropRefresh frees the callers that wait for a refresh that will not start.
func (s *server) dropRefresh() {
	if r := &s.refresh; r.next != nil {
		close(r.next)
		r.next = nil
	}
}

func (s *server) takeTools(listed *listResult) {
	r := &s.refresh
	r.count++
	r.ended, r.failed = time.Now(), listed.failed != nil
	r.gap = min(max(2*r.gap, minRefreshGap), maxRefreshGap)
	// Many servers let anyone shake hands, so this may be the first refusal.
	if refused := r.failed && listed.failed.NeedsCredentials(); refused || r.refused {
		r.refused, s.needsAuth, s.lastError = refused, refused, ""
	}
	if r.failed {
		s.lastError = s.sentence("was asked for its tools and " + listed.failed.Detail)
		s.wantRefresh()
		return
	}
	r.requested = listed.requested
	if s.setTools(listed.list) {
		r.gap = minRefreshGap
	}
}

// setTools installs a list under the current filters, and reports whether that
// changed what callers see. A nil list keeps the last known tools visible.
func (s *server) setTools(list *upstream.ToolList) bool {
	old, warning := s.catalog.Load().visible, s.catalog.Load().warning
	tools := slices.Clone(old)
	if list != nil {
		if warning = ""; list.Cut != "" {
			warning = s.sentence(list.Cut)
		}
		tools = make([]Tool, 0, len(list.Tools))
		for _, name := range slices.Sorted(maps.Keys(list.Tools)) {
			tools = append(tools, Tool{Name: name, JSON: list.Tools[name].JSON})
		}
	}
	filter := &s.config.Load().Tools
	tools = slices.DeleteFunc(tools, func(tool Tool) bool { return !filter.allows(tool.Name) })
	s.catalog.Store(&catalog{list: list, visible: tools, warning: warning})

	change := compareTools(old, tools)
	if change != nil {
		s.publish(Event{Cause: "The list of tools changed.", Catalog: change})
	}
	return change != nil
}

// compareTools takes two ordered lists, and returns nil if they are the same.
func compareTools(before, after []Tool) *CatalogChange {
	change := &CatalogChange{}
	note := func(names *[]string, name string) {
		if len(*names) < maxChangedNames {
			*names = append(*names, name)
		} else {
			change.Incomplete = true
		}
	}
	for len(before) > 0 || len(after) > 0 {
		switch {
		case len(after) == 0 || len(before) > 0 && before[0].Name < after[0].Name:
			note(&change.Removed, before[0].Name)
			before = before[1:]
		case len(before) == 0 || after[0].Name < before[0].Name:
			note(&change.Added, after[0].Name)
			after = after[1:]
		default:
			if !bytes.Equal(before[0].JSON, after[0].JSON) {
				note(&change.Changed, after[0].Name)
			}
			before, after = before[1:], after[1:]
		}
	}
	if len(change.Added)+len(change.Removed)+len(change.Changed) == 0 {
		return nil
	}
	return change
}
