package auth

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"

	"github.com/mark3labs/mcp-go/client/transport"
)

const (
	// CallbackPath and a server's name make the path of toolpool's own page for the end of a login.
	CallbackPath = "/oauth/callback/"
	// LoopbackRedirect is where the command line waits for the browser, if that port is free.
	// RFC 8252 has an issuer accept any other port too, but not all do.
	LoopbackRedirect = "http://127.0.0.1:50053/callback"

	maxRedirectBytes = 2048
	maxRedirectURIs  = 16
)

// CallbackURL is the address of toolpool's own page for a server's logins.
func CallbackURL(publicURL, server string) string {
	return publicURL + CallbackPath + url.PathEscape(server)
}

func badRedirect(uri string) bool {
	return len(uri) > maxRedirectBytes || transport.ValidateRedirectURI(uri) != nil
}

// redirect checks a redirect URI, and fills in one that is empty.
func (l *userLogin) redirect(uri string) (string, error) {
	switch env := &l.records.env; {
	case uri == "" && env.PublicURL != "":
		return CallbackURL(env.PublicURL, env.Server), nil
	case uri == "":
		return "", fmt.Errorf("%w is required, because public_url is not set", ErrRedirect)
	case badRedirect(uri):
		return "", fmt.Errorf("%w %s is neither https nor http on loopback", ErrRedirect, quote(uri))
	}
	return uri, nil
}

// loopbackPort works on the text, which a browser and net/url could parse differently.
var loopbackPort = regexp.MustCompile(`^(http://(?:127\.0\.0\.1|\[::1\]|localhost)):\d{1,5}(/|$)`)

// listed returns the allowed redirect URI that uri stands for. A user who could name any
// address could have another user's code sent there, and complete the login with it.
func (l *ownLogin) listed(uri string) (string, error) {
	env, allowed := &l.records.env, l.config.RedirectURIs
	if allowed == nil {
		allowed = []string{LoopbackRedirect}
	}
	if env.PublicURL != "" && uri == CallbackURL(env.PublicURL, env.Server) || slices.Contains(allowed, uri) {
		return uri, nil
	}
	for _, listed := range allowed {
		if loopbackPort.ReplaceAllString(listed, "$1$2") == loopbackPort.ReplaceAllString(uri, "$1$2") {
			return listed, nil
		}
	}
	return "", fmt.Errorf("%w %s is not among the server's redirect_uris", ErrRedirect, quote(uri))
}
