package main

import (
	"context"
	"fmt"
	"net/http"

	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

const (
	// redirectURI is never visited: the user pastes the address that has it.
	redirectURI = "http://127.0.0.1:8976/callback"
	// maxLogins is how often the user is willing to log in.
	maxLogins = 2
)

func (u *user) login(ctx context.Context) error {
	u.logins++
	begun, err := u.tp.Admin.BeginLogin(ctx, &pb.BeginLoginRequest{Server: serverName, RedirectUri: redirectURI})
	if err != nil {
		return err
	}
	callback, err := browse(ctx, begun.GetAuthorizationUrl())
	if err != nil {
		return err
	}
	_, err = u.tp.Admin.CompleteLogin(ctx, &pb.CompleteLoginRequest{Server: serverName, CallbackUrl: callback})
	return err
}

// browse opens an authorization URL, and returns where it sends the browser.
func browse(ctx context.Context, address string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	callback, err := response.Location()
	if err != nil {
		return "", fmt.Errorf("%s answered %s: %w", address, response.Status, err)
	}
	return callback.String(), nil
}
