package config

import (
	"fmt"

	"github.com/toolpool/toolpool/internal/config/syntax"
)

// maxProblems bounds the warnings, and separately the errors, that are listed.
const maxProblems = 1000

// Problem is a mistake in a file. It quotes no value but a path or a timeout,
// because any other may be a secret.
type Problem struct {
	// Warning is false if the mistake disables a server.
	Warning bool
	File    string
	Line    int
	Key     string
	Message string
}

// String returns "file:line: key: message", without the parts that are not known.
func (p Problem) String() string {
	place := syntax.Position(p.File, p.Line)
	if p.Key != "" {
		place += ": " + p.Key
	}
	return place + ": " + p.Message
}

func problemAt(n *node, format string, args ...any) Problem {
	message := fmt.Sprintf(format, args...)
	if cause := syntax.InvisibleAfterKey(n.Text); cause != "" {
		message += "; the value " + cause
	}
	return Problem{File: n.File.Name, Line: n.Line, Key: n.Path(), Message: message}
}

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
	problem := problemAt(n, format, args...)
	problem.Warning = true
	l.report(problem)
}
