// Package spelling finds the names that a mistyped one may have meant.
package spelling

import (
	"cmp"
	"slices"
	"strings"
)

const (
	maxMatches  = 3
	maxDistance = 3
)

// Closest returns up to three of the known names that are like name, best first.
func Closest(name string, known []string) []string {
	type match struct {
		name     string
		distance int
	}
	var matches []match
	name = strings.ToLower(name)
	allowed := min(maxDistance, max(1, (len(name)+2)/3))
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		if d := Distance(name, lower, allowed); d <= allowed {
			matches = append(matches, match{candidate, d})
		} else if min(len(name), len(lower)) > maxDistance && (strings.Contains(lower, name) || strings.Contains(name, lower)) {
			matches = append(matches, match{candidate, maxDistance + 1})
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(a.distance, b.distance) })
	var names []string
	for _, m := range matches[:min(len(matches), maxMatches)] {
		names = append(names, m.name)
	}
	return names
}

// Distance counts the insertions, deletions, replacements and swaps of neighbours
// from a to b. If they are more than limit, it may return any number above it.
func Distance(a, b string, limit int) int {
	if max(len(a)-len(b), len(b)-len(a)) > limit {
		return limit + 1
	}
	// Tools' names often share a long start or end, and the rest soon passes the limit.
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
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
		if slices.Min(row) > limit {
			return limit + 1
		}
	}
	return row[len(b)]
}
