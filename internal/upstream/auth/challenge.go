package auth

import (
	"regexp"
	"slices"
	"strings"
)

const (
	maxScopes      = 256
	maxScopeLength = 512
)

// demand is what a server's Bearer challenge asks for.
type demand struct {
	metadataURL string
	scopes      []string
	// moreScope says that the token is good but does not reach far enough.
	moreScope bool
}

var (
	// challengeItem matches a scheme, or a parameter and its value (RFC 9110, 11.2).
	challengeItem = regexp.MustCompile(`([^\s,="]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?`)
	quotedPair    = regexp.MustCompile(`\\(.)`)
)

func (c Challenge) demand() demand {
	params := map[string]string{}
	bearer := false
	for _, item := range challengeItem.FindAllStringSubmatch(strings.Join(c.Header, ", "), 100) {
		name := strings.ToLower(item[1])
		if item[2] == "" {
			bearer = name == "bearer"
		} else if bearer {
			params[name] = quotedPair.ReplaceAllString(item[3], "$1") + item[4]
		}
	}
	return demand{
		metadataURL: params["resource_metadata"],
		scopes:      union(strings.Fields(params["scope"])),
		moreScope:   params["error"] == "insufficient_scope",
	}
}

// union joins lists of scopes in order, without repeats and within bounds.
func union(lists ...[]string) []string {
	var all []string
	for _, scope := range slices.Concat(lists...) {
		if len(all) < maxScopes && len(scope) <= maxScopeLength && !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}
