package config

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// dialect holds what differs between clients whose files look alike.
type dialect struct {
	name string
	// key is the usual place of the servers; see serverLists.
	key string
	// ownForm is true for our own files and those of Hermes.
	ownForm bool
	// variables is nil if the client expands none.
	variables *regexp.Regexp
	// A bare timeout is in seconds, unless one of these two says otherwise.
	milliseconds          bool
	guessMillisecondsFrom float64
	// paths matches the client's own places for the file.
	paths *regexp.Regexp
}

// overAnHour is more seconds than Cline allows, and older Zed counted milliseconds.
const overAnHour = 3601

var (
	toolpool = &dialect{name: "toolpool", key: "mcp_servers", ownForm: true, variables: braced}
	hermes   = &dialect{name: "hermes", key: "mcp_servers", ownForm: true, variables: braced}
	codex    = &dialect{name: "codex", key: "mcp_servers"}
	vscode   = &dialect{name: "vscode", key: "servers", variables: braced, guessMillisecondsFrom: 1000}
	zed      = &dialect{name: "zed", key: "context_servers", guessMillisecondsFrom: overAnHour}
	opencode = &dialect{name: "opencode", key: "mcp", variables: bracesOnly, milliseconds: true}

	claude = &dialect{
		name: "claude", key: "mcpServers", variables: braced, milliseconds: true,
		paths: regexp.MustCompile(`/(claude_desktop_config|\.claude|\.mcp|managed-mcp)\.json$`),
	}
	cursor = &dialect{
		name: "cursor", key: "mcpServers", variables: braced, guessMillisecondsFrom: 1000,
		paths: regexp.MustCompile(`/\.cursor/[^/]+$`),
	}
	gemini = &dialect{
		name: "gemini", key: "mcpServers", variables: bracedOrBare, milliseconds: true,
		paths: regexp.MustCompile(`/\.gemini/settings\.json$|/gemini-extension\.json$`),
	}
	windsurf = &dialect{
		name: "windsurf", key: "mcpServers", variables: braced, guessMillisecondsFrom: 1000,
		paths: regexp.MustCompile(`/(\.codeium|windsurf)/mcp_config\.json$`),
	}
	cline = &dialect{
		name: "cline", key: "mcpServers", variables: braced, guessMillisecondsFrom: overAnHour,
		paths: regexp.MustCompile(`/(cline_)?mcp_settings\.json$|/\.roo/[^/]+$`),
	}
	// generic is a file with mcpServers that does not show its client.
	generic = &dialect{name: "generic", key: "mcpServers", variables: braced, guessMillisecondsFrom: 1000}

	dialects = []*dialect{toolpool, claude, cline, codex, cursor, gemini, hermes, opencode, vscode, windsurf, zed}
)

// Dialects returns the values that [Options.Dialect] may have.
func Dialects() []string {
	names := make([]string, len(dialects))
	for i, d := range dialects {
		names[i] = d.name
	}
	return names
}

// CheckDialect returns an error unless name may be given as [Options.Dialect].
func CheckDialect(name string) error {
	_, err := dialectNamed(name)
	return err
}

// dialectNamed returns nil for "", which means that it is to be detected.
func dialectNamed(name string) (*dialect, error) {
	if name = strings.ToLower(name); name == "roo" {
		return cline, nil
	}
	if at := slices.Index(Dialects(), name); at >= 0 {
		return dialects[at], nil
	}
	if name == "" {
		return nil, nil
	}
	return nil, fmt.Errorf("unknown dialect; expected %s", oneOf(Dialects()))
}

// serverLists returns the maps in which a file may list servers, by their usual key.
func serverLists(root *node) map[string]*node {
	lists := map[string]*node{}
	for _, key := range []string{"mcp_servers", "mcpServers", "context_servers", "servers"} {
		if n := root.get(key); n != nil {
			lists[key] = n
		}
	}
	if n := root.get("mcp", "servers"); n != nil && isOpencode(root, n) {
		lists["mcp"] = n
		return lists
	}
	// VS Code's settings, workspace and dev container files.
	for _, settings := range []*node{root, root.get("settings"), root.get("customizations", "vscode")} {
		for _, n := range []*node{settings.get("mcp", "servers"), settings.get("mcp.servers")} {
			if n != nil && lists["servers"] == nil {
				lists["servers"] = n
			}
		}
	}
	// Directly under mcp, opencode 1 lists servers, whereas VS Code and Gemini keep settings.
	if n := root.get("mcp"); n.is(mapping) && !n.hasAny("servers", "inputs", "allowed", "excluded", "serverCommand") {
		lists["mcp"] = n
	}
	return lists
}

// isOpencode tells opencode 2 from VS Code, which also has mcp.servers.
func isOpencode(root, servers *node) bool {
	if d := root.source.dialect; d != nil {
		return d == opencode
	}
	return strings.HasPrefix(filepath.Base(root.source.path), "opencode.") ||
		slices.ContainsFunc(sniffed(servers), func(n *node) bool { return n.has("type", "local") || n.has("type", "remote") })
}

// sniffed returns as many of n's children as are worth a look for a sign.
func sniffed(n *node) []*node {
	if n == nil {
		return nil
	}
	return n.children[:min(len(n.children), 1000)]
}

func detect(root *node, form *format) *dialect {
	lists := serverLists(root)
	path := strings.ToLower(filepath.ToSlash(root.source.path))
	switch {
	case root.hasAny(ownTopKeys...) && (len(lists) == 0 || lists["mcp_servers"] != nil):
		return toolpool
	case form == formatTOML && lists["mcpServers"] == nil:
		return codex
	case lists["mcp_servers"] != nil && (strings.Contains(path, "/.hermes/") ||
		root.hasAny("_config_version", "model", "toolsets", "platform_toolsets", "terminal", "agent")):
		return hermes
	case lists["mcp_servers"] != nil:
		return toolpool
	case lists["mcpServers"] != nil:
		return detectByClient(root, path, lists["mcpServers"])
	case lists["context_servers"] != nil:
		return zed
	case lists["servers"] != nil:
		return vscode
	case lists["mcp"] != nil:
		return opencode
	}
	return toolpool
}

// detectByClient tells apart the clients that use mcpServers: by the file's
// place, or else by a key that only one of them writes.
func detectByClient(root *node, path string, servers *node) *dialect {
	for _, d := range dialects {
		if d.paths != nil && d.paths.MatchString(path) {
			return d
		}
	}
	if root.hasAny("globalShortcut", "numStartups") {
		return claude
	}
	if root.hasAny("selectedAuthType") || root.get("security", "auth") != nil {
		return gemini
	}
	for _, n := range sniffed(servers) {
		switch {
		case n.hasAny("httpUrl", "includeTools", "excludeTools", "trust"):
			return gemini
		case n.hasAny("serverUrl"):
			return windsurf
		case n.hasAny("transportType"), n.has("type", "streamableHttp"), n.get("transport").is(mapping):
			return cline
		}
	}
	return generic
}

// workspaceOf returns the project that a file belongs to. It is "" for a client's
// file for all projects, which means wherever that client is started.
func workspaceOf(src *source) string {
	dir, home := filepath.Dir(src.path), resolve("", "~")
	folder, name := strings.ToLower(filepath.Base(dir)), strings.ToLower(filepath.Base(src.path))
	switch {
	case src.dialect == toolpool:
		return dir
	case slices.Contains([]string{".vscode", ".devcontainer", ".cursor", ".gemini", ".codex", ".roo", ".zed", ".opencode"}, folder):
		dir = filepath.Dir(dir)
	case name == ".mcp.json", filepath.Ext(name) == ".code-workspace":
	case strings.HasPrefix(name, "opencode.json") && !strings.HasSuffix(filepath.ToSlash(dir), ".config/opencode"):
	default:
		return ""
	}
	if dir == home {
		return ""
	}
	return dir
}
