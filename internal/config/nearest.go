package config

import "strings"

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

// nearest returns the known key that key is most likely a slip for, or "".
func nearest(key string, known []string) string {
	if len(key) > maxNameBytes {
		return ""
	}
	key = fold(key)
	best, least := "", len(key)/3+1
	for _, candidate := range known {
		folded := fold(candidate)
		if max(len(key)-len(folded), len(folded)-len(key)) >= least {
			continue
		}
		if edits := editDistance(key, folded); edits < least {
			best, least = candidate, edits
		}
	}
	return best
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes snake_case, kebab-case and camelCase equal.
func fold(key string) string { return separators.Replace(strings.ToLower(key)) }

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = 1 + min(row[j], previous[j], previous[j+1])
			if a[i] == b[j] {
				row[j+1] = previous[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

// oneOf returns "a, b or c".
func oneOf(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
