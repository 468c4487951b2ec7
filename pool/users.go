package pool

import (
	"container/list"
	"iter"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// users is the table of a server with [ServerConfig.PerUser]. Each user in it has a
// [server] of their own, which takes their calls as any other would. It shares the lock,
// the settings and the limits of the configured one, its root, which takes no calls.
type users struct {
	root    *server
	byScope map[string]*server
	// byUse holds the same, the least recently used first.
	byUse list.List
}

// userState is what makes a server one user's. The lock guards all but User and scope.
type userState struct {
	User
	scope string
	// holds counts the requests, jobs, pauses and subscriptions that keep it in the table.
	holds    int
	lastUsed time.Time
	// place is nil once it has left the table.
	place      *list.Element
	credential userCredential
}

// isForUsers reports whether s is the root of a server with PerUser.
func (s *server) isForUsers() bool { return s.user == nil && s.config.Load().PerUser }

// enterAs is [Pool.enter] for the server that takes a user's requests, which is the
// configured one unless that has PerUser. End with its leave.
func (p *Pool) enterAs(name string, who requester) (*server, *Failure) {
	s, failure := p.enter(name)
	if failure == nil && s.config.Load().PerUser {
		if s, failure = s.users.hold(who); failure != nil {
			p.requests.Done()
		}
	}
	return s, failure
}

func (s *server) leave() {
	s.release()
	s.pool.requests.Done()
}

// requester is who asks for a user's server.
type requester struct {
	user       User
	credential credential
	// sendsNothing is as in [call]. A user without a server then gets the root.
	sendsNothing bool
}

// hold returns the user's server, which has to be released. If no user can have one
// now, it returns the root, which says why.
func (t *users) hold(who requester) (*server, *Failure) {
	root := t.root
	root.mu.Lock()
	defer root.mu.Unlock()
	if !root.isForUsers() || root.unusableLocked() != nil {
		return root, nil
	}
	if who.user.Name == "" {
		return nil, needsUser(root.name)
	}
	if failure := who.credential.check(root); failure != nil {
		return nil, failure
	}
	s := t.byScope[who.user.Scope("")]
	if s == nil && who.sendsNothing {
		return root, nil
	} else if s == nil {
		var failure *Failure
		if s, failure = t.addLocked(who.user); failure != nil {
			return nil, failure
		}
	}
	s.user.holds++
	s.takeCredentialLocked(who.credential)
	return s, nil
}

func needsUser(server string) *Failure {
	return refusal(classify.InvalidRequest, "Server %q has per_user set, and the request has no user. "+
		"Name one in toolpool-user, as a caller with acts_for_users, or present a user's JWT.", server)
}

// perUserChanged is the refusal of a request that a reload has left with the wrong server.
func perUserChanged(server string) *Failure {
	return refusal(classify.ServerUnavailable, "Server %q was reconfigured before the request was sent. Send it again.", server)
}

// addLocked makes room if it has to.
func (t *users) addLocked(user User) (*server, *Failure) {
	root := t.root
	if root.pool.draining() {
		return nil, shuttingDown()
	}
	s := newServer(root.pool, root.name)
	if limit := root.config.Load().MaxUsers; len(t.byScope) >= limit {
		evicted := t.evictLocked()
		if evicted == nil {
			return nil, refusal(classify.Overloaded, "Server %q is in use by %d users, and max_users is %d.", root.name, len(t.byScope), limit)
		}
		s.env.StartAfterLocked(&evicted.env)
	}
	s.root, s.mu, s.state = root, root.mu, root.state.withoutBackend()
	s.env.Mu, s.env.Counts, s.env.Redactor.Outer = root.mu, root.env.Counts, &root.env.Redactor
	s.user = &userState{User: user, scope: user.Scope(""), lastUsed: time.Now(), place: t.byUse.PushBack(s)}
	s.env.User = user.Name
	if t.byScope == nil {
		t.byScope = map[string]*server{}
	}
	t.byScope[s.user.scope] = s
	s.followRootLocked("A request needs it.")
	root.pool.workers.Go(s.supervise)
	return s, nil
}

// evictLocked drops the idle user who was used least recently. It returns nil if none is idle.
func (t *users) evictLocked() *server {
	for s := range t.allLocked() {
		if s.userIsIdleLocked() {
			t.dropLocked(s, "It made room for another user, since the server had reached max_users.")
			return s
		}
	}
	return nil
}

func (t *users) dropLocked(s *server, cause string) {
	t.byUse.Remove(s.user.place)
	delete(t.byScope, s.user.scope)
	s.user.place = nil
	s.endpoints.replaceLocked(nil, false, cause)
	if len(t.byScope) == 0 {
		t.root.tools.ofUsers = nil
	}
	if len(t.root.endpoints.active) == 0 {
		t.root.updateStateLocked(cause)
		t.root.wakeSupervisor()
	}
}

// allLocked yields the users' servers, the least recently used first. The loop may drop the one that it has.
func (t *users) allLocked() iter.Seq[*server] {
	return func(yield func(*server) bool) {
		for place := t.byUse.Front(); place != nil; {
			s := place.Value.(*server)
			if place = place.Next(); !yield(s) {
				return
			}
		}
	}
}

// rootAndUsersLocked yields the configured server and those of its users, which share its limits.
func (s *server) rootAndUsersLocked() iter.Seq[*server] {
	return func(yield func(*server) bool) {
		if yield(s.root) {
			s.root.users.allLocked()(yield)
		}
	}
}

// userIsIdleLocked counts a private session as use, since its state must not go silently.
func (s *server) userIsIdleLocked() bool { return s.user.holds == 0 && len(s.private.byKey) == 0 }

// retain adds a hold to one that the caller has. Like release, it does nothing unless s is a user's.
func (s *server) retain() {
	if s.user != nil {
		s.withLock(func() { s.user.holds++ })
	}
}

func (s *server) release() {
	if s.user != nil {
		s.withLock(s.releaseLocked)
	}
}

func (s *server) releaseLocked() {
	if u := s.user; u != nil && u.place != nil {
		u.holds, u.lastUsed = u.holds-1, time.Now()
		s.root.users.byUse.MoveToBack(u.place)
	}
}

// expireUserLocked drops a user's server that is no longer needed, and reports whether it is gone.
func (s *server) expireUserLocked(schedule *backend.Schedule) bool {
	config, table := s.config.Load(), &s.root.users
	switch {
	case s.user.place == nil:
	case len(s.endpoints.active) == 0 && !s.endpoints.hasSessionsLocked():
		table.dropLocked(s, "Its last call has ended.")
	case !s.userIsIdleLocked(): // The end of a request does not wake the supervisor.
		schedule.Due(schedule.Now.Add(config.IdleTimeout))
	case len(table.byScope) > config.MaxUsers:
		table.dropLocked(s, "The server has more users than max_users.")
	case schedule.Due(s.user.lastUsed.Add(config.IdleTimeout)):
		table.dropLocked(s, "It has not been used for "+config.IdleTimeout.String()+".")
	}
	return s.user.place == nil
}

// followRootLocked gives a user's server the settings of its root, and an endpoint for each of the root's.
func (s *server) followRootLocked(cause string) {
	root := s.root
	old := s.config.Swap(root.config.Load())
	s.removed, s.problem = root.removed, root.problem
	var next []*endpoint
	for _, shared := range root.endpoints.active {
		if !root.isForUsers() {
			break
		}
		e, err := s.endpoints.ownLocked(shared)
		if err != nil {
			next, s.problem = nil, s.env.Sentence("is misconfigured: "+err.Error())
			break
		}
		next = append(next, e)
	}
	s.queue.refuseIfUnusableLocked()
	for _, line := range s.queue.lines {
		for place := line.waiters.Front(); place != nil; place = place.Next() {
			s.takeCredentialLocked(place.Value.(*waiter).call.credential)
		}
	}
	s.endpoints.replaceLocked(next, false, cause)
	if old != nil {
		s.queue.dispatchAllLocked()
	}
}

// ownLocked returns a user's endpoint for one of the root's, and makes it if there is none.
func (all *endpoints) ownLocked(shared *endpoint) (*endpoint, error) {
	s := all.server
	for _, e := range all.active {
		if e.backend.Shared() == shared.backend {
			return e, nil
		}
	}
	host := s.pool.host
	host.Redactor, host.User, host.LoggedOut = &s.env.Redactor, s.user.scope, s.loggedOut
	dialer, err := shared.backend.Dialer.ForUser(host, &s.user.credential.source)
	if err != nil {
		return nil, err
	}
	e := &endpoint{server: s, id: shared.id, joinedLate: s.state == ServerReady && shared.joinedLate}
	e.backend, e.catalog.endpoint = backend.New(&s.env, e, dialer), e
	e.backend.ShareLocked(shared.backend)
	return e, nil
}
