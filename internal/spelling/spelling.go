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
// from a to b. If they are more than limit, it may return any number above it. It
// takes time linear in the names' length, and exponential in limit, which is small.
func Distance(a, b string, limit int) int {
	if max(len(a)-len(b), len(b)-len(a)) > limit {
		return limit + 1
	}
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	switch {
	case len(a) == 0 || len(b) == 0:
		return len(a) + len(b)
	case limit == 0:
		return 1
	}
	best := min(Distance(a[1:], b[1:], limit-1), Distance(a[1:], b, limit-1), Distance(a, b[1:], limit-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		best = min(best, Distance(a[2:], b[2:], limit-1))
	}
	return 1 + best
}
