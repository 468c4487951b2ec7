package config

import (
	"regexp"
	"strings"
)

// envLine matches a blank line, a comment or an assignment. Its groups are the
// name and the value in double quotes, in single quotes or in none.
var envLine = regexp.MustCompile(`^[ \t]*(?:(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=` +
	`(?:[ \t]*"((?:[^"\\]|\\(?s:.))*)"[ \t]*(?:#.*)?|[ \t]*'([^']*)'[ \t]*(?:#.*)?|([ \t]*(?:[^"'\s].*)?))|#.*)?(?:\n|$)`)

var (
	envEscapes = strings.NewReplacer(`\n`, "\n", `\"`, `"`, `\\`, `\`)
	envComment = regexp.MustCompile(`[ \t]#.*`)
)

// envFile returns the variables in the file at path, which n names.
func (r *reader) envFile(n *node, path string) map[string]string {
	variables := map[string]string{}
	text := r.contents(n, path).text
	if !r.spend(text) {
		return nil
	}
	for line := 1; text != ""; {
		parts := envLine.FindStringSubmatch(text)
		if parts == nil {
			r.fail(n, "expected NAME=value, with any quotes closed, on line %d of the env file", line)
			break
		}
		r.spent += nodeBytes
		if parts[1] != "" {
			variables[parts[1]] = envEscapes.Replace(parts[2]) + parts[3] + strings.TrimSpace(envComment.ReplaceAllString(parts[4], ""))
		}
		line += strings.Count(parts[0], "\n")
		text = text[len(parts[0]):]
	}
	return variables
}
