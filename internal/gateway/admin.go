package gateway

import (
	"context"
	"errors"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool"
)

// Reload applies the configuration file as it is now. After an error nothing has changed.
func (g *Gateway) Reload(ctx context.Context, req Request) (changes pool.Changes, problems []string, err error) {
	err = g.run(ctx, &operation{Request: req, name: "reload_config", needs: needsAdmin}, func() (err error) {
		if g.opts.Reload == nil {
			return Refusal(classify.Misconfigured, "This toolpool has no configuration file to reload.")
		}
		if changes, problems, err = g.opts.Reload(ctx); err == nil {
			return nil
		}
		if failure, ok := errors.AsType[*pool.Failure](err); ok {
			return failure
		}
		return Refusal(classify.Misconfigured, "Nothing was changed: %v", err)
	})
	return changes, problems, err
}

// Reconnect replaces a server's shared sessions and resets its breaker.
func (g *Gateway) Reconnect(ctx context.Context, req Request, server string) error {
	return g.run(ctx, &operation{Request: req, name: "reconnect", needs: needsAdmin, server: server}, func() error {
		return g.pool.Reconnect(server)
	})
}

// BeginLogin starts the OAuth login of a server, and returns the URL that the user has to open.
func (g *Gateway) BeginLogin(ctx context.Context, req Request, server, redirectURI string) (url string, err error) {
	err = g.run(ctx, &operation{Request: req, name: "begin_login", needs: needsAdmin, server: server}, func() (err error) {
		url, err = g.pool.BeginLogin(ctx, server, redirectURI)
		return err
	})
	return url, err
}

// CompleteLogin ends a login with the URL that the browser was sent to.
func (g *Gateway) CompleteLogin(ctx context.Context, req Request, server, callbackURL string) error {
	return g.run(ctx, &operation{Request: req, name: "complete_login", needs: needsAdmin, server: server}, func() error {
		return g.pool.CompleteLogin(ctx, server, callbackURL)
	})
}

// RevokeLogin is refused, since the pool cannot delete a grant yet.
func (g *Gateway) RevokeLogin(ctx context.Context, req Request, server string) error {
	return g.run(ctx, &operation{Request: req, name: "revoke_login", needs: needsAdmin, server: server}, func() error {
		return Refusal(classify.InvalidRequest, "This toolpool cannot revoke a login.")
	})
}
