package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// clientSettings reads what another client keeps outside its servers' entries.
// The function that it returns applies those settings to one server.
func (r *reader) clientSettings(root *node) func(*entry) {
	d := root.source.dialect
	if d != toolpool {
		r.refuseOwnKeys(root)
	}
	switch d {
	case hermes:
		r.hermesVariables(root)
	case vscode:
		readInputs(root)
	case opencode:
		return r.opencodeSettings(root)
	case zed:
		return r.zedSettings(root)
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
		if cause := invisibleInKey(n.name); cause != "" {
			r.warn(n, "%s", cause)
		} else if n.name == "callers" || n.name == "tls" {
			r.fail(n, advice, root.source.dialect.name)
		} else if slices.Contains(ownTopKeys, n.name) {
			r.warn(n, advice, root.source.dialect.name)
		}
	}
}

// hermesVariables reads the .env beside the file. A flaw in it is only a warning,
// since a server that then lacks a variable fails by itself.
func (l *loader) hermesVariables(root *node) {
	path := filepath.Join(filepath.Dir(root.source.path), ".env")
	if _, err := os.Stat(path); err != nil {
		return
	}
	r := &reader{loader: l}
	root.source.variables = r.envFile(root, path)
	for _, problem := range r.errors {
		l.warn(root, "%s: %s", printable(path), problem.Message)
	}
}

func (r *reader) zedSettings(root *node) func(*entry) {
	for _, profile := range sniffed(root.get("agent", "profiles")) {
		if n := profile.get("context_servers"); !n.empty() {
			r.warn(n, "one profile's choice of tools is not applied; a caller's tools list does that")
		}
	}
	var timeout time.Duration
	if n := root.get("context_server_timeout"); n != nil {
		r.tune(n, seconds(&timeout))
	}
	return func(e *entry) {
		if timeout > 0 && !e.own.hasAny("timeout") {
			e.config.Timeout = timeout
		}
	}
}

// readInputs notes the defaults of VS Code's inputs, which stand beside the servers.
func readInputs(root *node) {
	servers := serverLists(root)["servers"]
	if servers == nil {
		return
	}
	for _, input := range sniffed(servers.parent.get("inputs")) {
		if id, value := input.get("id"), input.get("default"); id.is(scalar) && value.is(scalar) {
			root.source.variables["input:"+id.text] = value.text
		}
	}
}

func (r *reader) warnOfProjects(projects *node) {
	for _, project := range sniffed(projects) {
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
			if !e.spend(tool) {
				return
			}
			e.spent += nodeBytes
			tool = strings.TrimPrefix(strings.TrimPrefix(tool, name+"__"), "mcp_"+name+"_")
			e.config.Tools.Exclude = append(e.config.Tools.Exclude, tool)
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
