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
		if d := distance(name, lower, allowed); d <= allowed {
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

// distance returns the number of edits from a to b, or any number above limit
// if it is greater than that.
func distance(a, b string, limit int) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || limit == 0 {
		return max(len(a), len(b))
	}
	return 1 + min(distance(a[1:], b, limit-1), distance(a, b[1:], limit-1), distance(a[1:], b[1:], limit-1))
}
