package pool

import (
	"context"
	"errors"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream/auth"
)

// sessionsEndWait is how long a logout lets sessions close before their token is revoked.
const sessionsEndWait = 2 * time.Second

// login is the OAuth login of a server, or of one user's own server.
type login struct {
	server *server
	oauth  auth.Login
}

// BeginLogin is [View.BeginLogin] for a server that has one login.
func (p *Pool) BeginLogin(ctx context.Context, server, redirectURI string) (authorizationURL string, err error) {
	return View{pool: p}.BeginLogin(ctx, server, redirectURI)
}

// CompleteLogin is [View.CompleteLogin] for a server that has one login.
func (p *Pool) CompleteLogin(ctx context.Context, server, callbackURL string) error {
	return View{pool: p}.CompleteLogin(ctx, server, callbackURL)
}

// BeginLogin starts an OAuth login, and returns the URL that the user has to open. The
// browser is then sent to redirectURI, or to [Options.PublicURL] if that is empty.
//
// The view must have a user if the server has PerUser, and none otherwise.
func (v View) BeginLogin(ctx context.Context, name, redirectURI string) (authorizationURL string, err error) {
	err = v.withLogin(ctx, name, "logged in to", func(ctx context.Context, l login) (err error) {
		authorizationURL, err = l.oauth.Begin(ctx, redirectURI)
		return err
	})
	return authorizationURL, err
}

// CompleteLogin takes the URL that the browser was sent to, stores the tokens, and
// reconnects the server. The view's user must be the one at that browser.
func (v View) CompleteLogin(ctx context.Context, name, callbackURL string) error {
	return v.withLogin(ctx, name, "logged in to", func(ctx context.Context, l login) error {
		if err := l.oauth.Complete(ctx, callbackURL); err != nil {
			return err
		}
		l.reread(ctx)
		return l.server.reconnect("The login was completed.")
	})
}

// Logout is what came of [View.RevokeLogin].
type Logout struct {
	WasLoggedIn bool
	// Warning, if set, says why the authorization server may still accept the tokens.
	Warning string
}

// RevokeLogin deletes a login's tokens, ends its sessions, and has the issuer revoke the tokens.
func (v View) RevokeLogin(ctx context.Context, name string) (logout Logout, err error) {
	err = v.withLogin(ctx, name, "logged out of", func(ctx context.Context, l login) error {
		awaitSessions := l.sessionsWaiter(ctx)
		revocation, err := l.oauth.Revoke(ctx, func() {
			l.reread(ctx)
			awaitSessions()
		})
		if logout.WasLoggedIn = revocation.WasLoggedIn; revocation.Unconfirmed != nil {
			logout.Warning = l.server.env.Sentence("may still accept the deleted tokens: " + revocation.Unconfirmed.Error())
		}
		return err
	})
	return logout, err
}

// resealLogins is for the start of a process, which is when store_key can change.
func (t *users) resealLogins() {
	s := t.root
	if !s.pool.hasStoreKey || !s.isForUsers() {
		return
	}
	s.withLock(func() {
		if dialer := s.endpoints.dialerLocked(); dialer != nil && dialer.Login() != nil {
			s.pool.workers.Go(func() { dialer.Login().ReadShared(s.pool.open) })
		}
	})
}

// reread brings a login or a logout to each address of the server, which keeps its own copy of the tokens.
func (l login) reread(ctx context.Context) {
	var copies []auth.Login
	l.server.withLock(func() {
		for _, e := range l.server.endpoints.active {
			if oauth := e.backend.Dialer.Login(); oauth != nil {
				copies = append(copies, oauth)
			}
		}
	})
	for _, oauth := range copies {
		oauth.Reread(ctx)
	}
}

// retireAfterLogout ends the sessions of a login that has been revoked, here or by another replica.
func (all *endpoints) retireAfterLogout() {
	all.server.mu.Lock()
	defer all.server.mu.Unlock()
	for _, e := range all.active {
		e.backend.RetireAllLocked("The login was revoked.")
	}
}

// sessionsWaiter returns a function that waits briefly for the present sessions to close.
func (l login) sessionsWaiter(ctx context.Context) func() {
	var sessions []<-chan struct{}
	l.server.withLock(func() {
		for session := range l.server.endpoints.sessionsLocked() {
			sessions = append(sessions, session.Gone())
		}
	})
	return func() {
		until := time.Now().Add(sessionsEndWait)
		for _, gone := range sessions {
			await(ctx, gone, until)
		}
	}
}

func (v View) withLogin(ctx context.Context, name, what string, step func(context.Context, login) error) error {
	p := v.pool
	s, failure := p.enterAs(name, requester{user: v.user, credential: noCredential})
	if failure != nil {
		return failure
	}
	defer s.leave()
	oauth, failure := s.loginOf(v.user)
	if failure != nil {
		return failure
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	switch err := step(ctx, login{s, oauth}); {
	case err == nil || errors.As(err, &failure):
		return err
	case p.life.Err() != nil:
		return shuttingDown()
	default:
		return refusal(loginReason(err), "%s", s.env.Sentence("could not be "+what+": "+err.Error()))
	}
}

func (s *server) loginOf(user User) (auth.Login, *Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := s.unusableLocked(); failure != nil {
		return nil, failure
	}
	dialer := s.endpoints.dialerLocked()
	switch {
	case dialer == nil || s.isForUsers():
		return nil, perUserChanged(s.name)
	case dialer.Login() == nil:
		return nil, refusal(classify.InvalidRequest, "Server %q has no login, because its auth is not oauth.", s.name)
	case s.user == nil && user.Name != "":
		return nil, refusal(classify.InvalidRequest, "Server %q has one login for all users, because per_user is not set.", s.name)
	}
	return dialer.Login(), nil
}

func loginReason(err error) classify.Reason {
	switch {
	case errors.Is(err, auth.ErrTemporary):
		return classify.ServerUnavailable
	case errors.Is(err, auth.ErrRedirect):
		return classify.InvalidRequest
	case errors.Is(err, auth.ErrOthersLogin):
		return classify.PermissionDenied
	case errors.Is(err, auth.ErrTooManyLogins):
		return classify.Overloaded
	default:
		return classify.NeedsAuth
	}
}
