package server

import (
	"fmt"
	"slices"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/glob"
)

// caller is a [Caller] that has been checked, and knows what it may use.
type caller struct {
	Caller
	grants []grant
}

// grant is one reading of a "server/tool" glob.
type grant struct{ server, tool string }

// anyone is who calls while no callers are configured.
var anyone = &caller{Caller: Caller{Admin: true}}

// parseGrants splits each pattern at each of its slashes: the names of servers
// and of tools may both hold one.
func parseGrants(patterns []string) ([]grant, error) {
	var grants []grant
	for _, pattern := range patterns {
		before := len(grants)
		for i := 1; i < len(pattern)-1; i++ {
			if server, tool := pattern[:i], pattern[i+1:]; pattern[i] == '/' && glob.Valid(server) && glob.Valid(tool) {
				grants = append(grants, grant{server, tool})
			}
		}
		if len(grants) == before {
			return nil, fmt.Errorf("%q is not a glob of the form server/tool", pattern)
		}
	}
	return grants, nil
}

func (c *caller) unrestricted() bool { return c.Tools == nil }

func (c *caller) granted(server string, wanted func(toolGlob string) bool) bool {
	return c.unrestricted() || slices.ContainsFunc(c.grants, func(g grant) bool {
		return glob.Match(g.server, server) && wanted(g.tool)
	})
}

// sees reports whether the caller may use any part of a server.
func (c *caller) sees(server string) bool {
	return c.granted(server, func(string) bool { return true })
}

func (c *caller) mayCall(server, tool string) bool {
	return c.granted(server, func(toolGlob string) bool { return glob.Match(toolGlob, tool) })
}

// hasAllOf reports whether the caller has a whole server, resources and prompts included.
func (c *caller) hasAllOf(server string) bool {
	return c.granted(server, func(toolGlob string) bool { return toolGlob == "*" })
}

// callable returns those of a server's tools that the caller may use.
func (c *caller) callable(server string, tools []string) []string {
	return slices.DeleteFunc(slices.Clone(tools), func(tool string) bool { return !c.mayCall(server, tool) })
}

// covers reports whether c is sure to have everything that other has.
func (c *caller) covers(other *caller) bool {
	lost := func(g grant) bool { return !slices.Contains(c.grants, g) }
	return c.unrestricted() || !other.unrestricted() && !slices.ContainsFunc(other.grants, lost)
}

// checkSees, like every denial, depends on the caller's globs alone. So it does
// not tell whether the server exists.
func (c *caller) checkSees(server string) error {
	if c.sees(server) {
		return nil
	}
	return c.denied("server " + quote(server))
}

func (c *caller) denied(what string) error {
	return refusal(classify.PermissionDenied, "Caller %s has no access to %s.", quote(c.Name), what)
}
