package syntax

import (
	"fmt"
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

// ParseEnv returns the variables of an env file. At a line that it cannot read, it
// returns an error together with the variables before that line.
func ParseEnv(text string) (map[string]string, error) {
	variables := map[string]string{}
	for line := 1; text != ""; {
		parts := envLine.FindStringSubmatch(text)
		if parts == nil {
			return variables, fmt.Errorf("expected NAME=value, with any quotes closed, on line %d of the env file", line)
		}
		if parts[1] != "" {
			variables[parts[1]] = envEscapes.Replace(parts[2]) + parts[3] + strings.TrimSpace(envComment.ReplaceAllString(parts[4], ""))
		}
		line += strings.Count(parts[0], "\n")
		text = text[len(parts[0]):]
	}
	return variables, nil
}
