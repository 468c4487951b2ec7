package config

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxMergedKeys bounds the keys that "<<" copies in one file.
const maxMergedKeys = 1 << 20

func parseYAML(data []byte, root *node) *syntaxError {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	converter := yamlConverter{anchors: map[*yaml.Node]*node{}}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return yamlError(err, data)
		}
		if len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null" {
			continue
		}
		if root.kind != null {
			return &syntaxError{document.Line, "expected one document, but a second one starts here"}
		}
		if err := converter.convert(document.Content[0], root, 0); err != nil {
			return err
		}
	}
}

// yamlError adds advice to the library's error, going by the text at its position.
func yamlError(err error, data []byte) *syntaxError {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &syntaxError{0, "the file cannot be parsed"}
	}
	line, message := cause.Mark.Line, cause.Message
	text, culprit := textAt(data, cause.Mark)
	_, opener := textAt(data, cause.ContextMark)
	scanning := cause.Stage == yaml.ScannerStage
	switch {
	case cause.Stage == yaml.ComposerStage: // The library would quote the alias, which may be a password.
		message = "an alias has no anchor; quote a value that starts with *"
	case strings.Contains(message, "max depth"): // The library names its own limit, which is higher than ours.
		message = tooDeep
	case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
		message = "expected spaces, not a tab, as indentation"
	case scanning && culprit == '@' && cause.Mark == cause.ContextMark:
		message += "; quote a value that starts with @"
	case scanning && opener == '"' && strings.Contains(text, `\`):
		message += "; put a value with backslashes in single quotes"
	case scanning && cause.ContextMark.Line > 0 && cause.ContextMark.Line < line:
		line = cause.ContextMark.Line // The unfinished key or quote began there.
	case strings.Contains(text, "${"):
		message += "; inside [ ] or { }, a value with ${...} needs quotes"
	}
	return &syntaxError{line, message}
}

// textAt returns the line and the character that mark points at, if there are any.
func textAt(data []byte, mark yaml.Mark) (line string, at rune) {
	lines := bytes.SplitN(data, []byte("\n"), mark.Line+1)
	if mark.Line < 1 || mark.Line > len(lines) {
		return "", 0
	}
	line = string(lines[mark.Line-1])
	if runes := []rune(line); mark.Column >= 1 && mark.Column <= len(runes) {
		at = runes[mark.Column-1]
	}
	return line, at
}

type yamlConverter struct {
	anchors map[*yaml.Node]*node
	merged  int
}

// convert fills in n. An alias shares its anchor's children, so that aliases of
// aliases cost nothing until they are decoded, where the loader counts them.
func (c *yamlConverter) convert(from *yaml.Node, n *node, depth int) (err *syntaxError) {
	switch {
	case depth > maxDepth:
		return &syntaxError{from.Line, tooDeep}
	case from.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(from.Tag, "!!"):
		return &syntaxError{from.Line, "tags are not supported; quote a value that starts with !"}
	case from.Kind == yaml.AliasNode:
		anchor := c.anchors[from.Alias]
		if anchor == nil {
			return &syntaxError{from.Line, "an alias refers to a key, or to the value that holds it"}
		}
		n.kind, n.text, n.children = anchor.kind, anchor.text, anchor.children
	case from.Kind == yaml.MappingNode:
		err = c.mapping(from, n, depth)
	case from.Kind == yaml.SequenceNode:
		n.kind = list
		for _, item := range from.Content {
			if err := c.convert(item, n.add("", item.Line), depth+1); err != nil {
				return err
			}
		}
	case from.ShortTag() != "!!null":
		n.kind, n.text = scalar, from.Value
	}
	if from.Anchor != "" {
		c.anchors[from] = n
	}
	return err
}

func (c *yamlConverter) mapping(from *yaml.Node, n *node, depth int) *syntaxError {
	n.kind = mapping
	merges := &node{kind: mapping, name: n.name, parent: n.parent, source: n.source}
	for i := 0; i+1 < len(from.Content); i += 2 {
		key, parent := from.Content[i], n
		if key.Kind != yaml.ScalarNode {
			return &syntaxError{key.Line, "expected a plain key; quote a value that starts with {"}
		}
		if key.Value == "<<" && key.Style == 0 {
			parent = merges
		}
		if err := c.convert(from.Content[i+1], parent.add(key.Value, key.Line), depth+1); err != nil {
			return err
		}
	}
	switch len(merges.children) {
	case 0:
		return nil
	case 1:
		return c.merge(n, merges.children[0])
	}
	return &syntaxError{merges.children[1].line, "expected one << in a map; give it a list of aliases"}
}

// merge adds to n the keys that it lacks, from a map or a list of maps.
func (c *yamlConverter) merge(n, merge *node) *syntaxError {
	maps := []*node{merge}
	if merge.kind == list {
		maps = merge.children
	}
	have := map[string]*node{}
	for _, child := range n.children {
		have[child.name] = n
	}
	for _, from := range maps {
		if from.kind != mapping {
			return &syntaxError{merge.line, "expected a map after <<"}
		}
		if c.merged += 1 + len(from.children); c.merged > maxMergedKeys {
			return &syntaxError{merge.line, "<< copies more than the limit of 1048576 keys"}
		}
		for _, child := range from.children {
			// A key that is twice in one map stays so, to be reported.
			if owner := have[child.name]; owner == nil || owner == from {
				have[child.name] = from
				n.children = append(n.children, child)
			}
		}
	}
	return nil
}
