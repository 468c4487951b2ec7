package config

import (
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/toolpool/toolpool/internal/store"
)

// maxFiles bounds the files that list servers, imports of imports included.
const maxFiles = 256

// ownTopKeys holds the top-level keys that only our own files have.
var ownTopKeys = []string{"callers", "defaults", "drain_timeout", "idempotency_ttl", "import", "listen", "metrics_listen", "store", "tls"}

// protectingKeys must not be lost to a slip: the service would run unprotected.
var protectingKeys = []string{"callers", "store", "tls"}

// document decodes one file. The files that import it pass their defaults on.
func (r *reader) document(root *node, defaults []*node) {
	identity := realPath(root.source.path)
	r.importing[identity] = true
	defer func() { r.importing[identity] = false }()

	d := root.source.dialect
	servers := r.serverList(root)
	if d == toolpool {
		r.topLevel(root, r.file.Sources[0] == root.source.path)
		if n := root.get("defaults"); n != nil && r.checkDefaults(n) {
			defaults = append(slices.Clip(defaults), n)
		}
	}
	adjust := r.clientSettings(root)
	if servers != nil {
		for _, n := range servers.children {
			if r.visit(n) && (n.kind == mapping || !isNote(n.name)) {
				r.addServer(n, defaults, adjust)
			}
		}
	}
	if n := root.get("import"); n != nil && d == toolpool {
		for _, item := range r.items(n) {
			r.importFile(item, defaults)
		}
	}
}

// serverList returns the map of a file's servers, or nil if it has none.
func (r *reader) serverList(root *node) *node {
	d, lists := root.source.dialect, serverLists(root)
	servers := lists[d.key]
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		if key != d.key && !lists[key].empty() && d != toolpool && servers != nil {
			r.warn(lists[key], "is not read, because the dialect %s lists its servers under %s", d.name, d.key)
		}
	}
	if servers == nil {
		if slip := misspelt(root, d.key); d != toolpool || slip != "" || !root.hasAny(ownTopKeys...) {
			r.fail(root, "no servers found; expected the key %s%s", d.key, slip)
		} else if !root.hasAny("import") {
			r.warn(root, "no servers found; expected the key %s", d.key)
		}
		return nil
	}
	for n := servers; n.parent != nil; n = n.parent {
		for _, twin := range n.parent.children {
			if twin != n && twin.name == n.name {
				r.fail(twin, "expected once, but it is also on line %d", n.line)
			}
		}
	}
	if servers.kind != mapping && !servers.empty() {
		r.fail(servers, "expected a map from each server's name to its settings")
		return nil
	}
	if servers.empty() && !root.hasAny("import") {
		r.warn(servers, "lists no servers")
	}
	return servers
}

func misspelt(root *node, key string) string {
	for _, n := range root.children {
		if nearest(n.name, []string{key, "mcpServers", "context_servers", "servers"}) != "" && n.name != key {
			return ", not " + shownKey(n.name)
		}
	}
	return ""
}

func (r *reader) topLevel(root *node, main bool) {
	f := r.file
	known := keys{
		"listen":          func(n *node) { f.Listen = r.listenAddress(n) },
		"metrics_listen":  func(n *node) { f.MetricsListen = r.listenAddress(n) },
		"drain_timeout":   func(n *node) { r.tune(n, seconds(&f.DrainTimeout)) },
		"idempotency_ttl": func(n *node) { r.tune(n, seconds(&f.Pool.IdempotencyTTL)) },
		"store":           r.store,
		"tls":             r.listenerTLS,
		"callers":         r.callers,
	}
	if !main {
		for key := range known {
			known[key] = func(n *node) { r.warn(n, "has no effect in an imported file") }
		}
		known["tls"] = func(n *node) { r.fail(n, "expected in the main file, not in an imported one") }
		known["callers"] = known["tls"]
	}
	for _, key := range []string{"mcp_servers", "defaults", "import"} {
		known[key] = func(*node) {} // They depend on each other, so document reads them.
	}
	r.object(root, func(n *node, format string, args ...any) {
		if nearest(n.name, protectingKeys) != "" {
			r.fail(n, format, args...)
		} else {
			r.warn(n, format, args...)
		}
	}, known)
}

// checkDefaults reports whether n can be applied. Its values are checked with
// each server that inherits them.
func (r *reader) checkDefaults(n *node) bool {
	if n.kind != mapping && n.kind != null {
		r.fail(n, "expected a map of server keys")
	}
	return n.kind == mapping
}

func (r *reader) listenAddress(n *node) string {
	address := r.word(n)
	if path, ok := strings.CutPrefix(address, "unix:"); address == "" || ok && path != "" {
		return address
	}
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		r.fail(n, "expected HOST:PORT or unix:PATH")
	}
	return address
}

func (r *reader) store(n *node) {
	r.file.Store = r.required(n)
	if err := store.CheckURL(r.file.Store); err != nil {
		r.fail(n, "%v", err)
	}
}

// importFile refuses the whole configuration if the file cannot be read: a
// reload must not drop its servers because it was caught half saved.
func (r *reader) importFile(n *node, defaults []*node) {
	known := len(r.errors)
	path, forced := r.importTarget(n)
	switch open, seen := r.importing[realPath(path)]; {
	case len(r.errors) > known, len(r.errors) == maxErrors, r.exhausted():
	case open:
		r.fail(n, "the imports form a cycle: %s is already being read", printable(path))
	case seen:
		r.warn(n, "the file has been imported already")
	case len(r.importing) >= maxFiles:
		r.fail(n, "the imports are over the limit of %d files", maxFiles)
	case checkRegular(path) != nil:
		r.fail(n, "%s: not a regular file", printable(path))
	default:
		if root, err := r.open(path, forced); err != nil {
			r.fail(n, "%v", err)
		} else {
			r.document(root, defaults)
		}
	}
}

func (r *reader) importTarget(n *node) (path string, forced *dialect) {
	if n.kind != mapping {
		return r.path(n), nil
	}
	r.object(n, r.fail, keys{
		"path": func(n *node) { path = r.path(n) },
		"dialect": func(n *node) {
			var err error
			if forced, err = dialectNamed(r.word(n)); err != nil {
				r.fail(n, "%v", err)
			}
		},
	})
	if path == "" {
		r.fail(n, "expected a path, or a map with path and dialect")
	}
	return path, forced
}

func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}
