package harness

import (
	"os"
	"path/filepath"
	"sync"
)

// checkout is the nearest folder above the working one that has the e2e module.
// The path of this source file would not do, as -trimpath removes it.
var checkout = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "e2e", "go.mod")); err == nil {
			return dir
		}
	}
	panic("harness: the working folder is not inside the checkout")
})

// Path returns the absolute path of a file in the checkout.
func Path(relative string) string { return filepath.Join(checkout(), relative) }

// ReferenceServer returns the script that starts one of the MCP project's own
// servers, "everything" or "filesystem", as the Makefile installs them.
func ReferenceServer(name string) string {
	return Path(".tools/servers/node_modules/@modelcontextprotocol/server-" + name + "/dist/index.js")
}
