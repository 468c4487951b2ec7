package config

import (
	"os"
	"path/filepath"
	"strings"
)

// resolve makes path absolute. A leading ~ is the home folder.
func resolve(dir, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`) {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, path[1:])
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	if absolute, err := filepath.Abs(filepath.Join(dir, path)); err == nil {
		return absolute
	}
	return filepath.Join(dir, path)
}

// resolveCommand makes a command with a slash absolute. A bare name is left to be
// found on PATH.
func resolveCommand(dir, command string) string {
	if strings.ContainsAny(command, "/"+string(filepath.Separator)) {
		return resolve(dir, command)
	}
	return command
}

func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}
