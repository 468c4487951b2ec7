// Package syntax parses the formats that a configuration is written in. YAML, JSON
// and TOML all become one tree of nodes, which keeps each value's line.
//
// No error from this package quotes a value, because any value may be a secret.
package syntax

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// MaxDepth bounds the nesting of lists and maps.
const MaxDepth = 512

var tooDeep = fmt.Sprintf("nested deeper than the limit of %d levels", MaxDepth)

// File is the file that a tree came from.
type File struct {
	// Name is the path as the user gave it, and Path is the absolute one.
	Name, Path string
	Format     Format
}

// Format is the name of a file format.
type Format string

// The formats.
const (
	YAML Format = "YAML"
	JSON Format = "JSON"
	TOML Format = "TOML"
)

var (
	parsers = map[Format]func(data []byte, root *Node) *syntaxError{YAML: parseYAML, JSON: parseJSON, TOML: parseTOML}

	jsonStart = regexp.MustCompile(`^\s*(\{|//|/\*)`)
	tomlStart = regexp.MustCompile(`^(\s|#.*\n)*(\[+[\w."' -]+\]|[\w."-]+ *=)`)
)

// Parse returns the tree of a file, whose lines must end in "\n". The extension of
// path decides the format. If it names none, the start of the text does.
func Parse(name, path string, data []byte) (*Node, error) {
	file := &File{Name: name, Path: path, Format: formatOf(path, data)}
	root := &Node{File: file}
	if err := parsers[file.Format](data, root); err != nil {
		return nil, fmt.Errorf("%s: invalid %s: %s", Position(name, err.line), file.Format, cmp.Or(pastedCause(data, err.line), err.message))
	}
	return root, nil
}

func formatOf(path string, data []byte) Format {
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case extension == ".yaml", extension == ".yml":
		return YAML
	case extension == ".json", extension == ".jsonc", jsonStart.Match(data):
		return JSON
	case extension == ".toml", tomlStart.Match(data):
		return TOML
	}
	return YAML
}

// syntaxError is an error from one of the parsers.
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
