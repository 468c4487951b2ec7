// Package statedir finds the folder where toolpool keeps what outlives a process.
package statedir

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// Path returns the folder, which may not exist yet.
func Path() (string, error) {
	dir, err := userStateDir()
	if err != nil {
		return "", fmt.Errorf("no state directory (XDG_STATE_HOME is unset): %w", err)
	}
	return filepath.Join(dir, "toolpool"), nil
}

func userStateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	if runtime.GOOS == "windows" {
		return os.UserCacheDir() // %LocalAppData%
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "state"), err
}
