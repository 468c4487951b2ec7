package harness

import (
	"path/filepath"
	"runtime"
)

// Path returns the absolute path of a file in the checkout.
func Path(relative string) string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(thisFile), "../../..", relative)
}

// ReferenceServer returns the script that starts one of the MCP project's own
// servers, "everything" or "filesystem", as the Makefile installs them.
func ReferenceServer(name string) string {
	return Path(".tools/servers/node_modules/@modelcontextprotocol/server-" + name + "/dist/index.js")
}
