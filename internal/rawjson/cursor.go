// Package rawjson walks JSON without decoding or copying it.
//
// Large results pass through toolpool, and a validating decoder would spend most of
// such a call on the bytes of their strings. A Cursor checks only the structure:
// brackets, quotes, colons and commas. It skips a string by searching for its
// closing quote. Check a raw value with [Valid] before passing it on as JSON.
package rawjson

import (
	"bytes"
	"iter"
)

// Cursor is a position in a JSON text, just before a value. After malformed
// input it reads nothing more, and OK reports false.
type Cursor struct {
	data []byte
	pos  int
	bad  bool
}

// New returns a cursor before the first value in data.
func New(data []byte) *Cursor { return &Cursor{data: data} }

// OK reports whether the structure of everything read so far was valid.
func (c *Cursor) OK() bool { return !c.bad }

// AtEnd reports whether the whole text was read and its structure was valid.
func (c *Cursor) AtEnd() bool { return c.Peek() == 0 && c.pos == len(c.data) && !c.bad }

// Peek returns the first byte of the next value, or 0 if there is none.
func (c *Cursor) Peek() byte {
	for ; c.pos < len(c.data) && !c.bad; c.pos++ {
		if b := c.data[c.pos]; !isSpace(b) {
			return b
		}
	}
	return 0
}

// Members yields each name of the next value, with the cursor before that
// member's value. A value that the loop does not read is skipped. If the next
// value is not an object, it is skipped and nothing is yielded.
func (c *Cursor) Members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for more := c.open('{', '}'); more; more = c.advance('}') {
			name := c.name()
			start := c.pos
			if c.bad || !yield(name) {
				return
			}
			if c.pos == start {
				c.Raw()
			}
		}
	}
}

// Elements is like Members for an array. It yields each index.
func (c *Cursor) Elements() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, more := 0, c.open('[', ']'); more; i, more = i+1, c.advance(']') {
			c.Peek()
			start := c.pos
			if !yield(i) {
				return
			}
			if c.pos == start {
				c.Raw()
			}
		}
	}
}

// Raw reads the next value and returns it as a part of the text.
func (c *Cursor) Raw() []byte {
	return c.Span(c.skipValue)
}

// Span calls read, which reads one value, and returns the text of that value.
func (c *Cursor) Span(read func()) []byte {
	c.Peek()
	start := c.pos
	read()
	if c.bad {
		return nil
	}
	return c.data[start:c.pos:c.pos]
}

// Text reads the next value and returns it if it is a string. The result is
// valid UTF-8, with U+FFFD for whatever was not.
func (c *Cursor) Text() (string, bool) { return Text(c.Raw()) }

// Field returns the value of the first member of object with this name, or nil.
func Field(object []byte, name string) []byte {
	c := Cursor{data: object}
	for member := range c.Members() {
		if string(member) == name {
			return c.Raw()
		}
	}
	return nil
}

// open enters a container and reports whether it holds anything.
func (c *Cursor) open(first, last byte) bool {
	if c.Peek() != first {
		c.Raw()
		return false
	}
	c.pos++
	return !c.take(last)
}

// advance moves past a comma, or else leaves the container.
func (c *Cursor) advance(last byte) bool {
	if c.take(',') {
		return true
	}
	c.bad = !c.take(last)
	return false
}

func (c *Cursor) take(b byte) bool {
	if c.Peek() != b {
		return false
	}
	c.pos++
	return true
}

func (c *Cursor) name() []byte {
	quoted := c.Raw()
	if len(quoted) == 0 || quoted[0] != '"' || !c.take(':') {
		c.bad = true
		return nil
	}
	c.Peek()
	if bytes.IndexByte(quoted, '\\') >= 0 {
		name, _ := Text(quoted)
		return []byte(name)
	}
	return quoted[1 : len(quoted)-1]
}

func (c *Cursor) skipValue() {
	switch c.Peek() {
	case '"':
		c.skipString()
	case '{', '[':
		c.skipContainer()
	default:
		start := c.pos
		for c.pos < len(c.data) && !endsLiteral(c.data[c.pos]) {
			c.pos++
		}
		c.bad = c.bad || c.pos == start
	}
}

// skipContainer returns the greatest depth of nesting that it met.
func (c *Cursor) skipContainer() (deepest int) {
	for depth := 0; c.pos < len(c.data) && !c.bad; {
		switch c.data[c.pos] {
		case '"':
			c.skipString()
			// A quote that was not escaped ends its string early.
			if next := c.Peek(); next != ',' && next != ':' && next != '}' && next != ']' {
				c.bad = true
			}
			continue
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		}
		c.pos++
		if depth == 0 {
			return deepest
		}
	}
	c.bad = true
	return deepest
}

func (c *Cursor) skipString() {
	for at := c.pos + 1; ; at++ {
		next := bytes.IndexByte(c.data[at:], '"')
		if next < 0 {
			c.bad = true
			return
		}
		at += next
		backslashes := 0
		for c.data[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			c.pos = at + 1
			return
		}
	}
}

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\r' || b == '\t' }

func endsLiteral(b byte) bool {
	return isSpace(b) || b == ',' || b == ':' || b == '"' || b == '{' || b == '}' || b == '[' || b == ']'
}
