// Package clip cuts text to a size, between characters.
package clip

import (
	"strconv"
	"unicode/utf8"
)

// maxNameBytes bounds a name that is repeated in an error, a log or a trace.
const maxNameBytes = 128

// End returns the first limit bytes of s, or fewer.
func End(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:max(limit, 0)]
}

// Middle cuts the middle out of a text that is longer than limit. The end of a
// message is kept because it often says what happens next.
func Middle(s string, limit int) string {
	const gap = " ... "
	if len(s) <= limit {
		return s
	}
	tail := len(s) - limit/4
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return End(s, limit-limit/4-len(gap)) + gap + s[tail:]
}

// Name cuts a name that came from outside, and so may have any length.
func Name(name string) string { return Middle(name, maxNameBytes) }

// Quote is [Name] in quotes, for a message.
func Quote(name string) string { return strconv.Quote(Name(name)) }
