package harness

import "regexp"

// WithHTTP are the arguments that open the HTTP listener on a free loopback port.
var WithHTTP = []string{"--http", "127.0.0.1:0"}

var httpAddress = regexp.MustCompile(`\bhttp_addr"?[=:]"?([^\s"]+)`)

// MCP returns the URL of /mcp, for a toolpool that has an HTTP listener. Ask before
// the log has grown long.
func (tp *Toolpool) MCP() string {
	return "http://" + httpAddress.FindStringSubmatch(tp.Output())[1] + "/mcp"
}
