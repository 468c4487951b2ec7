package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolpool/toolpool/internal/config/dialect"
	"github.com/toolpool/toolpool/internal/config/syntax"
	"github.com/toolpool/toolpool/internal/glob"
	"github.com/toolpool/toolpool/pool"
)

var notInToolName = regexp.MustCompile(`[^\w-]`)

// opencodeSettings applies the timeouts for all servers, and the rules that switch
// off tools, which opencode names SERVER_TOOL.
func (r *reader) opencodeSettings(root *node) func(*entry) {
	var shared pool.ServerConfig
	if n := root.Get("mcp", "timeout"); n.Is(syntax.Mapping) && root.Get("mcp", "servers") != nil {
		r.phaseTimeouts(n, &shared)
	}
	denied := r.deniedTools(root)
	return func(e *entry) {
		c, own := &e.config, e.own.Get("timeout")
		if !own.HasAny("execution") {
			c.Timeout = cmp.Or(shared.Timeout, c.Timeout)
		}
		if !own.HasAny("startup") && !own.Is(syntax.Scalar) {
			c.ConnectTimeout = cmp.Or(shared.ConnectTimeout, c.ConnectTimeout)
		}
		prefix := notInToolName.ReplaceAllString(e.own.Name, "_") + "_"
		for _, pattern := range denied {
			if !e.spend(pattern) {
				return
			}
			if rest := afterPrefix(pattern, prefix); rest != "" {
				e.spent += nodeBytes
				c.Tools.Exclude = append(c.Tools.Exclude, rest)
			}
		}
	}
}

func (r *reader) phaseTimeouts(n *node, c *pool.ServerConfig) {
	r.object(n, r.warn, keys{
		"startup":   func(n *node) { r.tune(n, duration(&c.ConnectTimeout, time.Millisecond)) },
		"execution": func(n *node) { r.tune(n, duration(&c.Timeout, time.Millisecond)) },
		"catalog":   func(*node) {}, // A listing has no timeout of its own here.
	})
}

// deniedTools returns the patterns of the tools that are switched off. Our filters
// cannot express a later rule that switches some of them on again, so those stay
// off.
func (r *reader) deniedTools(root *node) (denied []string) {
	rule := func(n *node, pattern, effect string) {
		off := effect == "false" || effect == "deny"
		switch {
		case off && !glob.Valid(pattern):
			r.fail(n, "expected a name, or a glob such as read_*")
		case off:
			denied = append(denied, pattern)
		case !strings.ContainsAny(pattern, "_*"): // One of opencode's own tools.
		case effect == "ask", effect == "":
			r.approval(n)
		case len(denied) > 0:
			r.warn(n, "does not switch on a tool that an earlier rule switches off")
		}
	}
	for _, rules := range []*node{root.Get("tools"), root.Get("permission")} {
		if rules.Is(syntax.Scalar) {
			rule(rules, "*", rules.Text)
		} else if rules.Is(syntax.Mapping) {
			for n := range r.fields(rules) {
				rule(n, n.Name, n.Text)
			}
		}
	}
	if rules := root.Get("permissions"); rules.Is(syntax.List) {
		for _, n := range r.items(rules) {
			if action, effect := n.Get("action"), n.Get("effect"); action != nil && effect != nil {
				rule(n, action.Text, effect.Text)
			}
		}
	}
	for _, agent := range slices.Concat(dialect.FirstChildren(root.Get("agent")), dialect.FirstChildren(root.Get("agents"))) {
		if agent.HasAny("tools", "permission", "permissions") {
			r.warn(agent, "one agent's rules for tools are not applied; a caller's tools list does that")
		}
	}
	return denied
}

// afterPrefix turns a pattern for SERVER_TOOL into a glob for the tools of the
// server with this prefix. It returns "" if the pattern matches none of them.
func afterPrefix(pattern, prefix string) string {
	for i := range len(prefix) {
		switch {
		case i == len(pattern):
			return ""
		case pattern[i] == '*':
			// In "*_delete", the star and the underscore may both fall in the prefix.
			return "*" + strings.TrimPrefix(pattern[i+1:], "_")
		case pattern[i] != prefix[i] && pattern[i] != '?':
			return ""
		}
	}
	return pattern[len(prefix):]
}
