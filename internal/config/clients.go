package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/toolpool/toolpool/internal/glob"
)

var notInToolName = regexp.MustCompile(`[^\w-]`)

// clientSettings reads what another client keeps outside its servers' entries.
// The function that it returns applies those settings to one server.
func (r *reader) clientSettings(root *node) func(*entry) {
	d := root.source.dialect
	if d != toolpool {
		r.refuseOwnKeys(root)
	}
	switch d {
	case hermes:
		path := filepath.Join(filepath.Dir(root.source.path), ".env")
		if _, err := os.Stat(path); err == nil {
			side := &reader{loader: r.loader}
			root.source.variables = side.envFile(root, path)
			for _, problem := range side.errors {
				r.warn(root, "%s: %s", printable(path), problem.Message)
			}
		}
	case vscode:
		readInputs(root)
	case opencode:
		return r.opencodeFilters(root)
	case claude, generic, gemini:
		r.warnOfProjects(root.get("projects"))
		return r.geminiFilters(root)
	}
	return func(*entry) {}
}

// refuseOwnKeys keeps the service from starting open when the file seems to protect it.
func (r *reader) refuseOwnKeys(root *node) {
	const advice = "is read only from a toolpool file, and this one is read as %s; import it from a toolpool file"
	for _, n := range root.children {
		switch n.name {
		case "callers", "tls":
			r.fail(n, advice, root.source.dialect.name)
		case "defaults", "import", "listen", "metrics_listen", "store", "drain_timeout", "idempotency_ttl":
			r.warn(n, advice, root.source.dialect.name)
		}
	}
}

// readInputs notes the defaults of VS Code's inputs, which stand beside the servers.
func readInputs(root *node) {
	servers := serverLists(root)["servers"]
	if servers == nil || !servers.parent.get("inputs").is(list) {
		return
	}
	inputs := servers.parent.get("inputs").children
	for _, input := range inputs[:min(len(inputs), maxSniffed)] {
		if id, value := input.get("id"), input.get("default"); id.is(scalar) && value.is(scalar) {
			root.source.variables["input:"+id.text] = value.text
		}
	}
}

func (r *reader) warnOfProjects(projects *node) {
	if !projects.is(mapping) {
		return
	}
	for _, project := range projects.children[:min(len(projects.children), maxSniffed)] {
		if n := project.get("mcpServers"); !n.empty() {
			r.warn(n, "the servers of one project are not read; move them to that project's .mcp.json")
		}
	}
}

// geminiFilters applies the lists of allowed and excluded servers and tools.
func (r *reader) geminiFilters(root *node) func(*entry) {
	var allowed, excluded map[string]bool
	for _, n := range []*node{root.get("mcp", "allowed"), root.get("allowMCPServers")} {
		r.addNames(&allowed, n)
	}
	for _, n := range []*node{root.get("mcp", "excluded"), root.get("excludeMCPServers")} {
		r.addNames(&excluded, n)
	}
	var tools []string
	for _, n := range []*node{root.get("tools", "exclude"), root.get("excludeTools")} {
		if n != nil {
			for _, item := range r.items(n) {
				// One with arguments, such as run_shell_command(rm), is built into Gemini.
				if !strings.Contains(item.text, "(") {
					tools = append(tools, r.globs(item)...)
				}
			}
		}
	}
	return func(e *entry) {
		name := e.own.name
		e.config.Disabled = e.config.Disabled || excluded[name] || allowed != nil && !allowed[name]
		for _, tool := range tools {
			if e.spend(tool) {
				e.config.Tools.Exclude = append(e.config.Tools.Exclude, strings.TrimPrefix(strings.TrimPrefix(tool, name+"__"), "mcp_"+name+"_"))
			}
		}
	}
}

func (r *reader) addNames(names *map[string]bool, n *node) {
	if n != nil {
		for _, item := range r.items(n) {
			put(names, r.word(item), true)
		}
	}
}

// opencodeFilters applies the rules for SERVER_TOOL that switch tools off. A rule
// that switches some back on cannot be expressed, so they stay off.
func (r *reader) opencodeFilters(root *node) func(*entry) {
	var denied []*node
	for _, rules := range []*node{root.get("tools"), root.get("permission")} {
		if !rules.is(mapping) {
			continue
		}
		for rule := range r.fields(rules) {
			switch {
			case rule.text == "false", rule.text == "deny":
				denied = append(denied, rule)
			case rule.text == "ask":
				r.approval(rule)
			case len(denied) > 0 && strings.Contains(rule.name, "_"):
				r.warn(rule, "does not switch on a tool that another rule switches off")
			}
		}
	}
	return func(e *entry) {
		prefix := notInToolName.ReplaceAllString(e.own.name, "_") + "_"
		for _, rule := range denied {
			if !e.spend(rule.name) {
				return
			}
			if pattern := afterPrefix(rule.name, prefix); glob.Valid(pattern) && pattern != "" {
				e.config.Tools.Exclude = append(e.config.Tools.Exclude, pattern)
			} else if pattern != "" {
				e.fail(rule, "expected a name, or a glob such as read_*")
			}
		}
	}
}

// afterPrefix returns a glob for what may follow prefix in the names that pattern
// matches, or "" if it matches none that start so.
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
