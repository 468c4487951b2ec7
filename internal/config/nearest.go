package config

import (
	"strings"

	"github.com/toolpool/toolpool/internal/spelling"
)

// maxListedKeys is the most keys that are worth listing in a message.
const maxListedKeys = 6

func unknownKey(key string, known []string) string {
	if near := nearest(key, known); near != "" {
		return "unknown key; did you mean " + near + "?"
	}
	if len(known) <= maxListedKeys {
		return "unknown key; expected " + oneOf(known)
	}
	return "unknown key"
}

// nearest returns the known key of which key is most likely a misspelling, or "".
func nearest(key string, known []string) string {
	if len(key) > maxNameBytes {
		return ""
	}
	key = fold(key)
	best, least := "", len(key)/3+1
	for _, candidate := range known {
		if edits := spelling.Distance(key, fold(candidate), least); edits < least {
			best, least = candidate, edits
		}
	}
	return best
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes snake_case, kebab-case and camelCase equal.
func fold(key string) string { return separators.Replace(strings.ToLower(key)) }

// oneOf returns "a, b or c".
func oneOf(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
