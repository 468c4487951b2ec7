package config

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// parseTOML uses the library's syntax tree, since only that has positions.
func parseTOML(data []byte, root *node) *syntaxError {
	var parser unstable.Parser
	parser.Reset(data)
	b := tomlBuilder{lines: indexLines(data), tables: map[tomlKey]*node{}, declared: map[*node]bool{}}
	table, depth := root, 0
	for parser.NextExpression() && b.err == nil {
		root.kind = mapping
		if expression := parser.Expression(); expression.Kind == unstable.KeyValue {
			b.keyValue(expression, table, depth)
		} else {
			table, depth = b.header(expression, root)
		}
	}
	if cause, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a part of data, so its capacity tells where it starts.
		b.err = &syntaxError{b.lines.line(cap(data) - cap(cause.Highlight)), cause.Message}
		if strings.Contains(cause.Message, "levels deep") {
			b.err.message = tooDeep
		}
	}
	return b.err
}

type tomlKey struct {
	parent *node
	name   string
}

// tomlBuilder adds what is defined twice as two keys, for the reader to report.
type tomlBuilder struct {
	lines    lineIndex
	tables   map[tomlKey]*node
	declared map[*node]bool
	err      *syntaxError
}

// walk follows all but the last part of a dotted key, and returns that part.
func (b *tomlBuilder) walk(expression *unstable.Node, table *node, depth int) (last tomlKey, line, lastDepth int) {
	for parts := expression.Key(); parts.Next(); {
		last, line = tomlKey{table, string(parts.Node().Data)}, b.lines.line(int(parts.Node().Raw.Offset))
		if depth++; depth > maxDepth {
			b.err = &syntaxError{line, tooDeep}
		}
		if parts.IsLast() || b.err != nil {
			break
		}
		if table = b.tables[last]; table == nil {
			table = b.create(last, mapping, line)
		} else if table.kind == list {
			table = table.children[len(table.children)-1]
		}
	}
	return last, line, depth
}

func (b *tomlBuilder) create(key tomlKey, k kind, line int) *node {
	table := key.parent.add(key.name, line)
	table.kind = k
	b.tables[key] = table
	return table
}

func (b *tomlBuilder) header(expression *unstable.Node, root *node) (*node, int) {
	key, line, depth := b.walk(expression, root, 0)
	table := b.tables[key]
	if expression.Kind == unstable.ArrayTable {
		if !table.is(list) {
			table = b.create(key, list, line)
		}
		table = table.add("", line)
		table.kind = mapping
	} else if !table.is(mapping) || b.declared[table] {
		table = b.create(key, mapping, line)
	}
	b.declared[table] = true
	return table, depth
}

func (b *tomlBuilder) keyValue(expression *unstable.Node, table *node, depth int) {
	key, line, depth := b.walk(expression, table, depth)
	b.value(expression.Value(), key.parent.add(key.name, line), depth)
}

func (b *tomlBuilder) value(from *unstable.Node, n *node, depth int) {
	if depth > maxDepth {
		b.err = &syntaxError{n.line, tooDeep}
		return
	}
	switch from.Kind {
	case unstable.InlineTable:
		n.kind = mapping
		for pairs := from.Children(); pairs.Next(); {
			b.keyValue(pairs.Node(), n, depth)
		}
	case unstable.Array:
		n.kind = list
		for items := from.Children(); items.Next(); {
			line := max(n.line, b.lines.line(int(items.Node().Raw.Offset)))
			b.value(items.Node(), n.add("", line), depth+1)
		}
	case unstable.Integer, unstable.Float:
		n.kind, n.text = scalar, strings.ReplaceAll(string(from.Data), "_", "")
	default:
		n.kind, n.text = scalar, string(from.Data)
	}
}
