package pool

import (
	"context"
	"errors"
	"slices"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream/auth"
)

// Reconnect replaces a server's shared sessions at once and resets its breakers.
// Calls in flight finish on the old sessions.
func (p *Pool) Reconnect(server string) error {
	s, failure := p.find(server)
	if failure != nil {
		return failure
	}
	return s.reconnect("An operator asked for a reconnect.")
}

func (s *server) reconnect(cause string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if failure := s.unusableLocked(); failure != nil {
		return failure
	}
	if s.pool.draining() {
		return shuttingDown()
	}
	for _, each := range slices.AppendSeq([]*server{s}, s.users.allLocked()) {
		for _, e := range each.endpoints.active {
			e.backend.ReconnectLocked(cause)
		}
	}
	return nil
}

// BeginLogin starts the OAuth login of a server, and returns the URL that the
// user has to open. The browser is then sent to redirectURI.
func (p *Pool) BeginLogin(ctx context.Context, server, redirectURI string) (authorizationURL string, err error) {
	err = p.withLogin(ctx, server, func(ctx context.Context, login auth.Login) (err error) {
		authorizationURL, err = login.Begin(ctx, redirectURI)
		return err
	})
	return authorizationURL, err
}

// CompleteLogin takes the URL that the browser was sent to, stores the tokens,
// and reconnects the server.
func (p *Pool) CompleteLogin(ctx context.Context, server, callbackURL string) error {
	complete := func(ctx context.Context, login auth.Login) error { return login.Complete(ctx, callbackURL) }
	if err := p.withLogin(ctx, server, complete); err != nil {
		return err
	}
	s, failure := p.find(server)
	if failure != nil {
		return failure
	}
	return s.reconnect("The login was completed.")
}

func (p *Pool) withLogin(ctx context.Context, server string, step func(context.Context, auth.Login) error) error {
	s, failure := p.enterAs(server, requester{credential: noCredential})
	if failure != nil {
		return failure
	}
	defer s.leave()
	var login auth.Login
	s.withLock(func() {
		if failure = s.unusableLocked(); failure == nil {
			login = s.dialerLocked().Login()
		}
	})
	if failure != nil {
		return failure
	}
	if login == nil {
		return refusal(classify.InvalidRequest, "Server %q has no login, because its auth is not oauth.", server)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	err := step(ctx, login)
	if err == nil {
		return nil
	}
	if p.life.Err() != nil {
		return shuttingDown()
	}
	reason := classify.NeedsAuth
	if errors.Is(err, auth.ErrTemporary) {
		reason = classify.ServerUnavailable
	}
	return refusal(reason, "%s", s.env.Sentence("could not be logged in to: "+err.Error()))
}
