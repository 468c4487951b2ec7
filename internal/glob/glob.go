// Package glob matches names against patterns with *, ? and [a-z].
package glob

import (
	"path"
	"strings"
)

// Match reports whether name matches pattern. Unlike in a path, * matches a
// slash too: tool names may hold one, and an exclusion must not miss them.
func Match(pattern, name string) bool {
	matched, _ := path.Match(hideSlashes(pattern), hideSlashes(name))
	return matched
}

// Valid reports whether pattern is well formed. One that is not matches nothing.
func Valid(pattern string) bool {
	_, err := path.Match(hideSlashes(pattern), "")
	return err == nil
}

func hideSlashes(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
