package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolpool/toolpool/internal/textfile"
	"github.com/toolpool/toolpool/pool"
)

const (
	// maxExpandedBytes bounds what is decoded. Aliases, defaults and env files are
	// decoded each time that they are used, so a small file could ask for any amount.
	maxExpandedBytes = 128 << 20
	// nodeBytes is what a node counts for, besides its text.
	nodeBytes = 32
	// maxProblems bounds the warnings, and separately the errors, that are listed.
	maxProblems = 1000

	pemStart = "-----BEGIN"
)

// loader holds what all files of one Load share.
type loader struct {
	file  *File
	spent int
	texts map[string]fileText
	// defined holds where each server's name first appeared.
	defined map[string]*node
	// importing is true for a file while it is decoded, and false after.
	importing map[string]bool
	reported  map[Problem]bool
	// listed counts problems by their Warning field.
	listed map[bool]int
}

type fileText struct {
	text string
	pem  bool
	err  error
}

func newLoader() *loader {
	return &loader{
		file: &File{
			DrainTimeout: DefaultDrainTimeout,
			Pool:         pool.Config{Servers: map[string]pool.ServerConfig{}, IdempotencyTTL: defaultIdempotencyTTL},
			dialects:     map[string]string{},
		},
		texts:     map[string]fileText{},
		defined:   map[string]*node{},
		importing: map[string]bool{},
		reported:  map[Problem]bool{},
		listed:    map[bool]int{},
	}
}

// open parses a file that lists servers.
func (l *loader) open(name string, forced *dialect) (*node, error) {
	if name == "" {
		return nil, errors.New("the path of the config file is empty")
	}
	src := &source{name: name, path: resolve("", name), variables: map[string]string{}}
	l.file.Sources = append(l.file.Sources, src.path)
	data, err := readText(src.path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", printable(name), err)
	}
	l.spent += len(data)
	root, err := parse(src, data, forced)
	if err != nil {
		return nil, err
	}
	// A pipe has no folder of its own.
	if info, err := os.Stat(src.path); err == nil && info.Mode().IsRegular() {
		src.workspace = workspaceOf(src)
		src.dir = cmp.Or(src.workspace, filepath.Dir(src.path))
	}
	l.file.dialects[src.path] = src.dialect.name
	return root, nil
}

// read returns the text of a file that a setting names. It reads each file once.
func (l *loader) read(path string) fileText {
	file, known := l.texts[path]
	if !known {
		l.file.Sources = append(l.file.Sources, path)
		var data []byte
		if file.err = checkRegular(path); file.err == nil {
			data, file.err = readText(path)
		}
		file.text, file.pem = string(data), bytes.Contains(data, []byte(pemStart))
		l.texts[path] = file
		l.spent += len(data)
	}
	return file
}

var plainLineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// readText returns a file's text with "\n" at the end of each line.
func readText(path string) ([]byte, error) {
	text, err := textfile.Read(path)
	return []byte(plainLineEnds.Replace(string(text))), err
}

// checkRegular keeps a pipe or a device from blocking a reload for ever.
func checkRegular(path string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	return nil
}

// spend counts text as decoded and reports whether there was room for it.
func (l *loader) spend(text string) bool {
	if !l.exhausted() {
		l.spent += len(text)
	}
	return !l.exhausted()
}

// visit is spend for a node, and covers a look through its keys or its text.
func (l *loader) visit(n *node) bool {
	if !l.exhausted() {
		l.spent += nodeBytes + len(n.name) + len(n.children)
	}
	return l.spend(n.text)
}

func (l *loader) exhausted() bool { return l.spent > maxExpandedBytes }

// report lists a problem once, however many servers inherit it.
func (l *loader) report(problem Problem) {
	if l.reported[problem] || l.listed[problem.Warning] > maxProblems {
		return
	}
	l.reported[problem] = true
	if l.listed[problem.Warning]++; l.listed[problem.Warning] > maxProblems {
		problem.Message += fmt.Sprintf(" (%d came before this one; no more are listed)", maxProblems)
	}
	l.file.Problems = append(l.file.Problems, problem)
}

func (l *loader) warn(n *node, format string, args ...any) {
	problem := n.problem(format, args...)
	problem.Warning = true
	l.report(problem)
}
