package dialect

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolpool/toolpool/internal/config/syntax"
)

// ServerLists returns the maps in which a file may list servers, by their usual key.
// The dialect d is nil if it is not yet known.
func ServerLists(root *syntax.Node, d *Dialect) map[string]*syntax.Node {
	lists := map[string]*syntax.Node{}
	for _, key := range []string{"mcp_servers", "mcpServers", "context_servers", "servers"} {
		if n := root.Get(key); n != nil {
			lists[key] = n
		}
	}
	if n := root.Get("mcp", "servers"); n != nil && isOpencode(n, d) {
		lists["mcp"] = n
		return lists
	}
	// VS Code's settings, workspace and dev container files.
	for _, settings := range []*syntax.Node{root, root.Get("settings"), root.Get("customizations", "vscode")} {
		for _, n := range []*syntax.Node{settings.Get("mcp", "servers"), settings.Get("mcp.servers")} {
			if n != nil && lists["servers"] == nil {
				lists["servers"] = n
			}
		}
	}
	// Directly under mcp, opencode 1 lists servers, whereas VS Code and Gemini keep settings.
	if n := root.Get("mcp"); n.Is(syntax.Mapping) && !n.HasAny("servers", "inputs", "allowed", "excluded", "serverCommand") {
		lists["mcp"] = n
	}
	return lists
}

// isOpencode tells opencode 2 from VS Code, which also has mcp.servers.
func isOpencode(servers *syntax.Node, d *Dialect) bool {
	if d != nil {
		return d == Opencode
	}
	return strings.HasPrefix(filepath.Base(servers.File.Path), "opencode.") ||
		slices.ContainsFunc(FirstChildren(servers), func(n *syntax.Node) bool { return n.Has("type", "local") || n.Has("type", "remote") })
}

// FirstChildren returns up to 1,000 of n's children. It bounds the search for hints
// in the parts of a file that the loader's size limit does not count.
func FirstChildren(n *syntax.Node) []*syntax.Node {
	if n == nil {
		return nil
	}
	return n.Children[:min(len(n.Children), 1000)]
}

// Flatten returns a server's entry with all its keys at one level. Cline nests some
// under transport, and older versions of Zed nest some under command.
func Flatten(entry *syntax.Node) *syntax.Node {
	flat := *entry
	flat.Children = nil
	for _, n := range entry.Children {
		if n.Kind != syntax.Mapping || n.Name != "transport" && n.Name != "command" {
			flat.Children = append(flat.Children, n)
			continue
		}
		for _, nested := range n.Children {
			if nested.Name == "path" {
				command := *nested
				command.Name, command.Parent = n.Name, entry
				nested = &command
			}
			flat.Children = append(flat.Children, nested)
		}
	}
	return &flat
}
