package dialect

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var projectFolders = []string{".vscode", ".devcontainer", ".cursor", ".gemini", ".codex", ".roo", ".zed", ".opencode"}

// Workspace returns the folder of the project that the file at path belongs to. It
// returns "" for a file that serves all projects: the client then uses the folder
// in which it was started.
func (d *Dialect) Workspace(path string) string {
	dir := filepath.Dir(path)
	folder, name := strings.ToLower(filepath.Base(dir)), strings.ToLower(filepath.Base(path))
	switch {
	case d == Toolpool:
		return dir
	case slices.Contains(projectFolders, folder):
		dir = filepath.Dir(dir)
	case name == ".mcp.json", filepath.Ext(name) == ".code-workspace":
	case strings.HasPrefix(name, "opencode.json") && !strings.HasSuffix(filepath.ToSlash(dir), ".config/opencode"):
	default:
		return ""
	}
	if home, err := os.UserHomeDir(); err == nil && dir == filepath.Clean(home) {
		return ""
	}
	return dir
}
