package config

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	commandPiece = regexp.MustCompile(`"[^"]*"|'[^']*'|\$\{(?:[^{}]|\{[^{}]*\})*\}|\s+|\$\(|.`)
	shellSyntax  = regexp.MustCompile("^([|&;<>`\"']|\\$\\()$")
)

func (e *entry) command(n *node) {
	var argv []string
	first, _, spaced := strings.Cut(strings.TrimSpace(n.text), " ")
	switch {
	case n.empty():
		return
	case n.kind == list, spaced && !strings.ContainsAny(first, `/\$`) && e.own.get("args").empty():
		argv = e.argv(n)
	default:
		argv = []string{e.required(n)}
	}
	if len(argv) > 0 {
		e.config.Command, e.config.Args = argv[0], append([]string(nil), argv[1:]...)
	}
}

// argv decodes a list, or splits a command line. It splits before it expands, so
// that a variable's value stays one word.
func (r *reader) argv(n *node) []string {
	var argv []string
	if n.kind == scalar {
		words, ok := splitCommand(n.text)
		if !ok {
			r.fail(n, `expected a plain command with its quotes closed; no shell is involved, so write [sh, -c, "..."] for one`)
			return nil
		}
		for _, word := range words {
			argv = append(argv, r.expand(n, word))
		}
	} else {
		for _, item := range r.items(n) {
			argv = append(argv, r.text(item))
		}
	}
	if len(argv) == 0 || argv[0] == "" {
		r.fail(n, "expected a command, but it is empty")
		return nil
	}
	return argv
}

// splitCommand splits at spaces outside quotes. A backslash is an ordinary
// character, as it is in a Windows path.
func splitCommand(line string) (words []string, ok bool) {
	var word strings.Builder
	for _, piece := range commandPiece.FindAllString(strings.TrimSpace(line)+" ", -1) {
		switch {
		case shellSyntax.MatchString(piece):
			return nil, false
		case strings.Trim(piece, " \t\r\n\f") == "":
			words = append(words, word.String())
			word.Reset()
		case piece[0] == '"', piece[0] == '\'':
			word.WriteString(piece[1 : len(piece)-1])
		default:
			word.WriteString(piece)
		}
	}
	return words, true
}

func (e *entry) env(n *node) {
	for child := range e.fields(n) {
		switch {
		case child.name == "" || strings.ContainsAny(child.name, "=:\x00"):
			e.fail(child, "expected NAME: value")
		case child.kind == null:
			e.unset(child, e.config.Env, child.name)
		default:
			put(&e.config.Env, child.name, e.text(child))
		}
	}
}

func (e *entry) envFiles(n *node) {
	for _, item := range e.items(n) {
		for name, value := range e.envFile(item, e.path(item)) {
			e.noteSecret(name, value)
			put(&e.fromFile, name, value)
		}
	}
}

func (e *entry) cwd(n *node) {
	if !n.empty() {
		e.config.Dir = e.path(n)
	}
}

func (e *entry) finishCommand() {
	c := &e.config
	for name, value := range e.fromFile {
		if _, set := c.Env[name]; !set {
			put(&c.Env, name, value)
		}
	}
	if len(c.Env) == 0 {
		c.Env = nil
	}
	if !e.args.empty() {
		e.appendArgs(e.args)
	}
	c.Dir = cmp.Or(c.Dir, e.own.source.workspace)
	c.Command = resolveCommand(c.Dir, c.Command)
}

func (e *entry) appendArgs(n *node) {
	if n.kind != list {
		e.fail(n, "expected a list, such as [--port, 8080]")
		return
	}
	// Bridges such as mcp-remote are given "${TOKEN}" and expand it from their own
	// env, which keeps the value out of the process list.
	if !n.source.dialect.ownForm {
		e.childVariables = e.config.Env
	}
	for _, item := range e.items(n) {
		e.config.Args = append(e.config.Args, e.text(item))
	}
	e.childVariables = nil
}

// resolveCommand leaves a bare name to be found on PATH.
func resolveCommand(dir, command string) string {
	if strings.ContainsAny(command, "/"+string(filepath.Separator)) {
		return resolve(dir, command)
	}
	return command
}
