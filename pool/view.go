package pool

import (
	"cmp"
	"slices"
)

// View is a pool as one user sees it. A server with [ServerConfig.PerUser] shows the
// user's own state, tools and events, and any other is as in the [Pool] methods of the same names.
type View struct {
	pool       *Pool
	user       User
	credential string
}

// As returns the view of a user, who may be none. credential is as in [Call].
func (p *Pool) As(user User, credential string) View { return View{p, user, credential} }

// Servers describes all servers, ordered by name.
func (v View) Servers() []Status {
	return (&Watcher{view: v, include: everyServer, shared: cursor{log: v.pool.events}}).snapshot()
}

// Server describes one server.
func (v View) Server(name string) (ServerDetail, error) {
	root, failure := v.pool.find(name)
	if failure != nil {
		return ServerDetail{}, failure
	}
	root.mu.Lock()
	s := v.shownLocked(root)
	detail, dialer := ServerDetail{Status: v.statusLocked(root)}, s.endpoints.dialerLocked()
	detail.RecentEvents, detail.StateChanges = v.seen(s.recent), v.seen(s.changes)
	gone := root.goneLocked()
	root.mu.Unlock()
	if gone { // Whoever reacts to its last event must not find it still there.
		return ServerDetail{}, serverNotFound(name)
	}
	if dialer != nil {
		detail.StderrTail = dialer.StderrTail()
	}
	return detail, nil
}

// shownLocked returns the user's own server if there is one, and else the root.
func (v View) shownLocked(root *server) *server {
	if root.config.Load().PerUser && v.user.Name != "" {
		if s := root.users.byScope[v.user.Scope("")]; s != nil {
			return s
		}
	}
	return root
}

func (v View) statusLocked(root *server) Status {
	s := v.shownLocked(root)
	status := s.statusLocked()
	switch {
	case !status.PerUser:
	case v.user.Name == "":
		root.users.countLocked(&status)
	case s == root:
		status.State, status.Queued, status.Endpoints, status.Sessions = status.State.withoutBackend(), 0, nil, nil
		fallthrough
	default:
		status.Connects, status.SessionsLost = nil, nil // They count those of all users.
	}
	return status
}

func (t *users) countLocked(status *Status) {
	status.Users = len(t.byScope)
	for s := range t.allLocked() {
		for session := range s.endpoints.sessionsLocked() {
			if session.Private {
				status.PrivateSessions++
			} else {
				status.UserSessions++
				status.UserCalls += session.InFlight
			}
		}
	}
}

// withoutBackend turns the state of a root into that of a user who has no server.
func (state ServerState) withoutBackend() ServerState {
	if state == ServerReady {
		return ServerIdle
	}
	return state
}

func (v View) sees(event *Event) bool {
	return event.audience == toEveryone || event.audience == toOperators && v.user.Name == ""
}

func (v View) seen(events []Event) []Event {
	return slices.DeleteFunc(slices.Clone(events), func(event Event) bool { return !v.sees(&event) })
}

// KnownTool returns a tool from a server's last known list, or the zero Tool. It wakes no server.
func (v View) KnownTool(server, name string) Tool {
	s, failure := v.pool.find(server)
	if failure != nil {
		return Tool{}
	}
	if root := s; root.config.Load().PerUser {
		root.withLock(func() { s = v.shownLocked(root) })
	}
	return findVisible(s.tools.known.Load().visible, name)
}

func findVisible(tools []Tool, name string) Tool {
	if i, found := slices.BinarySearchFunc(tools, name, func(t Tool, name string) int { return cmp.Compare(t.Name, name) }); found {
		return tools[i]
	}
	return Tool{}
}
