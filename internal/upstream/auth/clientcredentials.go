package auth

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// clientCredentials gets tokens in toolpool's own name, with no user.
type clientCredentials struct{ *oauthSource }

func newClientCredentials(config Config, env Env) (Source, error) {
	if config.ClientID == "" || (config.ClientSecret == "") == (config.PrivateKeyFile == "") {
		return nil, errors.New("client_credentials needs client_id and one of client_secret and private_key_file")
	}
	c := &clientCredentials{}
	var err error
	if c.oauthSource, err = newOAuthSource(config, env, c); err != nil {
		return nil, err
	}
	c.records.optional = true
	return c, nil
}

func (c *clientCredentials) fits(g *grant) bool {
	return c.oauthSource.fits(g) && (len(c.config.Scopes) == 0 || slices.Equal(c.config.Scopes, g.Scopes))
}

// No user consents to a step-up here, so configured scopes are also the limit.
func (c *clientCredentials) hopeless(r *record, refusal *demand) error {
	switch {
	case refusal == nil || !refusal.moreScope || r.Grant == nil:
		return nil
	case containsAll(r.Grant.Scopes, refusal.scopes):
		return fmt.Errorf("%s, which the client was not granted", lacksScope(refusal))
	case len(c.config.Scopes) > 0:
		return fmt.Errorf("%s, beyond the configured scopes", lacksScope(refusal))
	}
	return nil
}

func (c *clientCredentials) obtain(ctx context.Context, r *record) (*grant, error) {
	found, scopes, err := c.discover(ctx, r)
	if err != nil {
		return nil, err
	}
	if len(c.config.Scopes) > 0 {
		scopes = c.config.Scopes
	}
	params := url.Values{}
	if len(scopes) > 0 {
		params.Set("scope", strings.Join(scopes, " "))
	}
	b := found.bind(c.config.ClientID, scopes)
	if c.config.PrivateKeyFile != "" {
		assertion, err := signAssertion(c.config.PrivateKeyFile, c.config.ClientID, found)
		if err != nil {
			return nil, fmt.Errorf("private_key_file %s: %w", c.config.PrivateKeyFile, err)
		}
		c.records.env.Mask(assertion)
		b.AuthMethod = "private_key_jwt"
		params.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		params.Set("client_assertion", assertion)
	}
	next, err := c.exchange(ctx, b, params)
	if err != nil && !errors.Is(err, ErrTemporary) {
		r.StepUpScopes = nil // a scope that is denied must not block later tokens
	}
	return next, err
}
