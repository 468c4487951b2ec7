package syntax

import (
	"regexp"
	"strings"
)

var (
	commandPiece = regexp.MustCompile(`"[^"]*"|'[^']*'|\$\{(?:[^{}]|\{[^{}]*\})*\}|\s+|\$\(|.`)
	shellSyntax  = regexp.MustCompile("^([|&;<>`\"']|\\$\\()$")
)

// SplitCommand splits a command line at the spaces outside quotes. It reports false
// if the line needs a shell. A backslash is an ordinary character, as it is in a
// Windows path.
func SplitCommand(line string) (words []string, ok bool) {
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
