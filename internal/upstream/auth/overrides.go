package auth

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const (
	// noResource, as Config.Resource, leaves the parameter out.
	noResource     = "none"
	maxParamsBytes = 2048
)

// ownParams are the parameters of an authorization request that toolpool sets, and
// those that would replace them or send the answer another way.
var ownParams = []string{
	"client_id", "client_secret", "code_challenge", "code_challenge_method", "redirect_uri", "request", "request_uri",
	"resource", "response_mode", "response_type", "scope", "state",
}

// CheckOverrides finds fault with the settings that replace what discovery finds.
func (c *Config) CheckOverrides() error {
	// The server could otherwise name an issuer of its own, and have it mixed with these.
	if c.Issuer == "" && c.AuthorizationEndpoint+c.TokenEndpoint+c.RevocationEndpoint+c.MetadataIssuer != "" {
		return errors.New("the endpoints and metadata_issuer need issuer")
	}
	if u, err := url.Parse(c.Resource); c.Resource != "" && c.Resource != noResource && (err != nil || !u.IsAbs()) {
		return errors.New("resource must be a URI, or none")
	}
	if len(c.RedirectURIs) > maxRedirectURIs || slices.ContainsFunc(c.RedirectURIs, badRedirect) {
		return fmt.Errorf("redirect_uris takes up to %d addresses, each https or else http on loopback", maxRedirectURIs)
	}
	size := 0
	for name, value := range c.AuthorizationParams {
		if own := strings.ToLower(name); slices.Contains(ownParams, own) {
			return fmt.Errorf("authorization_params cannot set %s, which belongs to the protocol", own)
		}
		size += len(name) + len(value)
	}
	if size > maxParamsBytes {
		return fmt.Errorf("authorization_params has %d bytes, and the limit is %d", size, maxParamsBytes)
	}
	return nil
}

func (c *Config) override(found *authority) {
	found.AuthorizationEndpoint = cmp.Or(c.AuthorizationEndpoint, found.AuthorizationEndpoint)
	found.TokenEndpoint = cmp.Or(c.TokenEndpoint, found.TokenEndpoint)
	if c.AssumePKCE {
		found.CodeChallengeMethodsSupported = []string{"S256"}
	}
	if found.resource.Resource = cmp.Or(c.Resource, found.resource.Resource); c.Resource == noResource {
		found.resource.Resource = ""
	}
}

// namesIssuer reports whether name is MetadataIssuer. Entra ID publishes a template
// there, and fills in the tenant when it names itself elsewhere.
func (c *Config) namesIssuer(name string) bool {
	pattern := strings.Replace(regexp.QuoteMeta(c.MetadataIssuer), `\{tenantid\}`, `[^/]+`, 1)
	matches, _ := regexp.MatchString("^"+pattern+"$", name) // Text that is not UTF-8 matches nothing.
	return c.MetadataIssuer != "" && matches
}
