// Command toolpool is a gRPC service in front of a pool of self-healing MCP
// sessions, and a client of that service.
package main

import (
	"os"

	"github.com/toolpool/toolpool/internal/cli"
)

// version is set by a release build, with -X main.version.
var version string

func main() {
	os.Exit(cli.Main(version))
}
