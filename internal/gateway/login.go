package gateway

import (
	"context"

	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/pool"
)

// BeginLogin starts the OAuth login of a server, and returns the URL that the user has to open.
func (g *Gateway) BeginLogin(ctx context.Context, req Request, server, redirectURI string) (url string, err error) {
	err = g.runLogin(ctx, req, "begin_login", server, func(owner pool.View) (err error) {
		url, err = owner.BeginLogin(ctx, server, redirectURI)
		return err
	})
	return url, err
}

// CompleteLogin ends a login with the URL that the browser was sent to.
func (g *Gateway) CompleteLogin(ctx context.Context, req Request, server, callbackURL string) error {
	return g.runLogin(ctx, req, "complete_login", server, func(owner pool.View) error {
		return owner.CompleteLogin(ctx, server, callbackURL)
	})
}

// RevokeLogin deletes a login's tokens and ends its sessions.
func (g *Gateway) RevokeLogin(ctx context.Context, req Request, server string) (logout pool.Logout, err error) {
	err = g.runLogin(ctx, req, "revoke_login", server, func(owner pool.View) (err error) {
		logout, err = owner.RevokeLogin(ctx, server)
		return err
	})
	return logout, err
}

// runLogin leaves a user's own login to that user, and one that all share to admins.
func (g *Gateway) runLogin(ctx context.Context, req Request, name, server string, step func(owner pool.View) error) error {
	op := &operation{Request: req, name: name, needs: needsSight, server: server, servers: []string{server}}
	if req.Who.IsAdmin() {
		op.needs = needsAdmin
	}
	return g.run(ctx, op, func() error {
		user := userOf(op.Who)
		detail, err := g.pool.Server(server)
		switch {
		case err == nil && detail.PerUser && (user.Name != "" || op.Who.IsAdmin()):
			// If a reload takes per_user away meanwhile, the pool refuses a view with a user.
			return step(g.pool.As(user, ""))
		case op.Who.IsAdmin():
			return step(g.pool.As(pool.User{}, ""))
		case err == nil && detail.PerUser:
			return denied(op.Who, "the logins of server "+clip.Quote(server)+" without a user")
		default:
			return denied(op.Who, "the login of server "+clip.Quote(server)+", which is for admins")
		}
	})
}
