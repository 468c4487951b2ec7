package syntax

import (
	"strconv"
	"strings"
	"unicode"
)

// maxShownKey bounds the bytes of a key that a message repeats.
const maxShownKey = 256

// ShownKey returns a key as a message may show it. It drops what follows ":" or "=",
// because a missing space, as in {token:abc}, makes the value a part of the key.
func ShownKey(key string) string {
	if at := strings.IndexAny(key, ":="); at >= 0 {
		key = key[:at+1] + "..."
	}
	if len(key) > maxShownKey {
		key = strings.ToValidUTF8(key[:maxShownKey], "") + "..."
	}
	return Printable(key)
}

// Printable quotes text that would otherwise act on a terminal or be invisible.
func Printable(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Position returns "file:line", or only the file if line is 0.
func Position(file string, line int) string {
	if line > 0 {
		return Printable(file) + ":" + strconv.Itoa(line)
	}
	return Printable(file)
}
