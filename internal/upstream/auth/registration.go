package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/client/transport"
)

// identify picks the client for a login, in the specification's order.
func (l *userLogin) identify(ctx context.Context, found *authority, scopes []string, redirectURI string) (binding, error) {
	switch {
	case l.config.ClientID != "":
		return found.bind(l.config.ClientID, scopes), nil
	case l.config.ClientMetadataURL != "" && found.AcceptsMetadataURL:
		return found.bind(l.config.ClientMetadataURL, scopes), nil
	case found.RegistrationEndpoint != "":
		return l.register(ctx, found, scopes, redirectURI)
	case found.AcceptsMetadataURL:
		return binding{}, fmt.Errorf("the issuer %s registers no clients, and neither client_id nor client_metadata_url is set", quote(found.Issuer))
	}
	return binding{}, fmt.Errorf("the issuer %s registers no clients, and client_id is not set", quote(found.Issuer))
}

// register makes a new client for each login. An earlier one may have another
// redirect port or fewer scopes, and if the issuer has forgotten it, only the
// browser would be told.
func (l *userLogin) register(ctx context.Context, found *authority, scopes []string, redirectURI string) (binding, error) {
	if err := l.web.checkEndpoint("the registration endpoint", found.RegistrationEndpoint); err != nil {
		return binding{}, err
	}
	handler := transport.NewOAuthHandler(transport.OAuthConfig{
		AuthServerMetadataURL: found.address, RedirectURI: redirectURI, Scopes: scopes, HTTPClient: l.web.client(),
	})
	handler.SetBaseURL(found.Issuer) // for default endpoints
	if err := handler.RegisterClient(ctx, "toolpool"); err != nil {
		return binding{}, registrationError(err)
	}
	b := found.bind(handler.GetClientID(), scopes)
	b.ClientSecret = handler.GetClientSecret()
	b.AuthMethod = cmp.Or(handler.GetTokenEndpointAuthMethod(), b.AuthMethod)
	if len(b.ClientID)+len(b.ClientSecret) > maxTokenBytes {
		return binding{}, fmt.Errorf("the registered client's ID and secret are longer than the limit of %d bytes", maxTokenBytes)
	}
	return b, nil
}

func registrationError(err error) error {
	if refusal, ok := errors.AsType[transport.OAuthError](err); ok {
		return oauthError("the registration endpoint", refusal.ErrorCode, refusal.ErrorDescription)
	}
	if err = requestError(err); errors.Is(err, ErrTemporary) {
		return err
	}
	return fmt.Errorf("the client could not be registered: %s", quote(err.Error()))
}
