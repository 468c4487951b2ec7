package redact

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxPathBytes is Linux's limit for a path. It also bounds the folders that are looked up.
	maxPathBytes = 4096
	// maxWordLetters is longer than nearly any word, and shorter than nearly any key.
	maxWordLetters = 16
)

var (
	pathStart = regexp.MustCompile(`^(?:(?:~|\.\.?)?[/\\]|[A-Za-z]:[/\\])`)
	// notInPath matches the signs of a URL, an assignment or a command line.
	notInPath = regexp.MustCompile(`[:;=?&|#"\n]|\s-`)
	// word matches "documents", "DOCUMENTS", "MyDocuments", "backup2024" and "20241231".
	// Each part that starts with a capital inside a word needs a vowel.
	word = regexp.MustCompile(`^(?:\p{Lu}+|\p{Lu}?[\p{Ll}\p{Lo}\pM]+(?:[AEIOU]\p{Ll}{2,}|\p{Lu}\p{Ll}{0,2}[aeiouy]\p{Ll}+)*)\d*$|^\d{1,8}$`)
)

// isPath reports whether value names a file, or was meant to. An operator has to
// read a mistyped path in the server's complaint about it.
//
// A base64 key can hold slashes too. So a path that does not exist must start as
// paths do, or in a folder that exists, and its missing part must be made of words.
func isPath(value, dir string) bool {
	if len(value) > maxPathBytes {
		return false
	}
	missing := missingPart(value, dir)
	if missing == "" {
		return true
	}
	start := pathStart.FindString(missing)
	if start == "" && missing == value || notInPath.MatchString(missing[len(start):]) {
		return false
	}
	if program, _, spaced := strings.Cut(value, " "); spaced {
		if info, err := stat(program, dir); err == nil && !info.IsDir() {
			return false // What follows a program is its arguments.
		}
	}
	return opaqueBytes(missing) < minOpaque
}

// opaqueBytes counts the letters and digits of text that do not form words.
func opaqueBytes(text string) (count int) {
	isSeparator := func(r rune) bool { return r != '+' && !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) }
	for piece := range strings.FieldsFuncSeq(text, isSeparator) {
		if utf8.RuneCountInString(piece) > maxWordLetters || !word.MatchString(piece) {
			count += len(piece)
		}
	}
	return count
}

// missingPart returns what follows the longest leading part of path that exists.
func missingPart(path, dir string) string {
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], `/\`) {
		if _, err := stat(path[:end], dir); err == nil {
			return path[end:]
		}
	}
	return path
}

func stat(path, dir string) (os.FileInfo, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	return os.Stat(path)
}
