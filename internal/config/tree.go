package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	maxDepth     = 512
	maxNameBytes = 256
)

var tooDeep = fmt.Sprintf("nested deeper than the limit of %d levels", maxDepth)

type kind uint8

const (
	null kind = iota
	scalar
	list
	mapping
)

// node is a value in any format. Scalars stay text until a key gives them a
// type, so that an argument such as 1.10 or 007 arrives as it was written.
type node struct {
	kind kind
	// name is the node's key, or its index in a list.
	name     string
	text     string
	children []*node

	parent *node
	line   int
	source *source
}

// add appends a child, which is null until the caller fills it in.
func (n *node) add(key string, line int) *node {
	if n.kind == list {
		key = strconv.Itoa(len(n.children))
	}
	child := &node{name: key, parent: n, line: line, source: n.source}
	n.children = append(n.children, child)
	return child
}

// get follows keys down from n. It returns nil if n is nil or one is missing.
func (n *node) get(keys ...string) *node {
	for _, key := range keys {
		if !n.is(mapping) {
			return nil
		}
		at := slices.IndexFunc(n.children, func(child *node) bool { return child.name == key })
		if at < 0 {
			return nil
		}
		n = n.children[at]
	}
	return n
}

func (n *node) is(k kind) bool { return n != nil && n.kind == k }

// has reports whether n is a map in which key has the value text.
func (n *node) has(key, text string) bool {
	child := n.get(key)
	return child != nil && child.text == text
}

func (n *node) hasAny(keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return n.get(key) != nil })
}

// empty reports whether n is missing, null, "", [] or {}.
func (n *node) empty() bool { return n == nil || n.text == "" && len(n.children) == 0 }

// path returns the keys that lead to n, as the file spells them.
func (n *node) path() string {
	switch {
	case n.parent == nil:
		return ""
	case n.parent.kind == list:
		return n.parent.path() + "[" + n.name + "]"
	case n.parent.parent == nil:
		return shownKey(n.name)
	}
	return n.parent.path() + "." + shownKey(n.name)
}

func (n *node) problem(format string, args ...any) Problem {
	message := fmt.Sprintf(format, args...)
	if cause := invisibleAfterKey(n.text); cause != "" {
		message += "; the value " + cause
	}
	return Problem{File: n.source.name, Line: n.line, Key: n.path(), Message: message}
}

// shownKey drops what follows ":" or "=": in {token:abc}, the key holds the value.
func shownKey(key string) string {
	if at := strings.IndexAny(key, ":="); at >= 0 {
		key = key[:at+1] + "..."
	}
	if len(key) > maxNameBytes {
		key = strings.ToValidUTF8(key[:maxNameBytes], "") + "..."
	}
	return printable(key)
}

// printable quotes text that would otherwise act on a terminal, or not be seen.
func printable(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// syntaxError is a parser's complaint, with none of the file's text in it.
type syntaxError struct {
	line    int
	message string
}

// lineIndex holds the offset of each line break.
type lineIndex []int

func indexLines(data []byte) lineIndex {
	var breaks lineIndex
	for at, b := range data {
		if b == '\n' {
			breaks = append(breaks, at)
		}
	}
	return breaks
}

func (breaks lineIndex) line(offset int) int {
	before, _ := slices.BinarySearch(breaks, offset)
	return before + 1
}
