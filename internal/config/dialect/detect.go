package dialect

import (
	"path/filepath"
	"strings"

	"github.com/toolpool/toolpool/internal/config/syntax"
)

// OwnTopKeys holds the top-level keys that only our own files have. Codex has a "history" too.
var OwnTopKeys = []string{"allowed_hosts", "allowed_origins", "audit_log", "call_ttl", "callers", "defaults", "drain_timeout", "http_listen", "idempotency_ttl", "import", "listen", "memory_limit", "metrics_listen", "public_url", "store", "store_key", "tls"}

// Detect returns the dialect of a file, from its keys and its path.
func Detect(root *syntax.Node) *Dialect {
	lists := ServerLists(root, nil)
	path := strings.ToLower(filepath.ToSlash(root.File.Path))
	switch {
	case root.HasAny(OwnTopKeys...) && (len(lists) == 0 || lists["mcp_servers"] != nil):
		return Toolpool
	case root.File.Format == syntax.TOML && lists["mcpServers"] == nil:
		return Codex
	case lists["mcp_servers"] != nil && (strings.Contains(path, "/.hermes/") ||
		root.HasAny("_config_version", "model", "toolsets", "platform_toolsets", "terminal", "agent")):
		return Hermes
	case lists["mcp_servers"] != nil:
		return Toolpool
	case lists["mcpServers"] != nil:
		return detectByClient(root, path, lists["mcpServers"])
	case lists["context_servers"] != nil:
		return Zed
	case lists["servers"] != nil:
		return VSCode
	case lists["mcp"] != nil:
		return Opencode
	}
	return Toolpool
}

// detectByClient tells apart the clients that use mcpServers: by the file's
// place, or else by a key that only one of them writes.
func detectByClient(root *syntax.Node, path string, servers *syntax.Node) *Dialect {
	for _, d := range dialects {
		if d.paths != nil && d.paths.MatchString(path) {
			return d
		}
	}
	if root.HasAny("globalShortcut", "numStartups") {
		return Claude
	}
	if root.HasAny("selectedAuthType") || root.Get("security", "auth") != nil {
		return Gemini
	}
	for _, n := range FirstChildren(servers) {
		switch {
		case n.HasAny("httpUrl", "includeTools", "excludeTools", "trust"):
			return Gemini
		case n.HasAny("serverUrl"):
			return Windsurf
		case n.HasAny("transportType"), n.Has("type", "streamableHttp"), n.Get("transport").Is(syntax.Mapping):
			return Cline
		}
	}
	return Generic
}
