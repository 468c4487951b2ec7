package config

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/toolpool/toolpool/internal/redact"
)

// bracedPattern matches the escape $${, a reference, or one that is not closed. A
// default may hold references of its own, but those may not.
const bracedPattern = `\$\$\{|\$\{(?:[^{}]|\{[^{}]*\})*\}|\$\{`

var (
	braced       = regexp.MustCompile(bracedPattern)
	bracedOrBare = regexp.MustCompile(bracedPattern + `|\$[A-Za-z_]\w*`)
	bracesOnly   = regexp.MustCompile(`\{(?:env|file):[^{}]+\}`)

	variableName = regexp.MustCompile(`^[A-Za-z_][\w()]{0,255}$`)
	notInName    = regexp.MustCompile(`\W`)
	// plainVariable matches the variables that say who and where the user is.
	plainVariable = regexp.MustCompile(`(?i)^(HOME|USER|USERNAME|USERPROFILE|LOGNAME|PWD|SHELL|LANG|TE?MP|TMPDIR|(LOCAL)?APPDATA|XDG_\w+|(|PYTHON|NODE_|CLASS|GO|LD_LIBRARY_)PATH)$`)
)

// expand fills in the variables of text, which is n's value or a part of it.
// What a variable holds is never expanded again.
func (r *reader) expand(n *node, text string) string {
	syntax := n.source.dialect.variables
	if !r.spend(text) || !strings.ContainsAny(text, "${") {
		return text
	}
	if syntax != braced && syntax != bracedOrBare && strings.Contains(text, "${") {
		r.warn(n, "${...} is passed on as it is written, because %s does not expand it", n.source.dialect.name)
	}
	if syntax == nil {
		return text
	}
	return syntax.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		reference := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(match, "$"), "{"), "}")
		if _, left := r.childVariables[reference]; left {
			r.warn(n, "${%s} is left for the server to expand, because env has that name; most servers do not, so write the value itself unless this one does",
				shownKey(reference))
			return match
		}
		if value := r.lookup(n, reference); r.spend(value) {
			return value
		}
		return ""
	})
}

func (r *reader) lookup(n *node, reference string) string {
	switch reference {
	case "userHome":
		return resolve("", "~")
	case "workspaceFolder", "workspaceRoot":
		return resolve(n.source.workspace, ".")
	case "workspaceFolderBasename":
		return filepath.Base(resolve(n.source.workspace, "."))
	case "pathSeparator", "/":
		return string(filepath.Separator)
	}
	if n.source.dialect == gemini {
		switch reference {
		case "extensionPath":
			return filepath.Dir(n.source.path)
		case "workspacePath":
			return resolve(n.source.workspace, ".")
		}
	}
	if path, ok := strings.CutPrefix(reference, "file:"); ok {
		value := strings.TrimSpace(r.contents(n, resolve(n.source.dir, r.expand(n, path))).text)
		r.secrets = append(r.secrets, value)
		return value
	}
	if id, ok := strings.CutPrefix(reference, "input:"); ok {
		return r.input(n, id)
	}
	name, fallback, hasFallback := strings.Cut(strings.TrimPrefix(reference, "env:"), ":-")
	if !variableName.MatchString(name) {
		r.fail(n, "expected ${NAME} or ${NAME:-default}; write $${ for a literal ${")
		return ""
	}
	value, set := r.variable(n, name)
	if value == "" && hasFallback {
		return r.expand(n, fallback)
	}
	if !set {
		r.fail(n, "the variable %s is not set", name)
	}
	return value
}

// input stands in for a value that VS Code would ask the user for.
func (r *reader) input(n *node, id string) string {
	name := "INPUT_" + strings.ToUpper(notInName.ReplaceAllString(id, "_"))
	value, set := r.variable(n, name)
	fallback, hasFallback := n.source.variables["input:"+id]
	if !set && !hasFallback {
		r.fail(n, "the input %s has no value; set the variable %s", shownKey(id), shownKey(name))
	}
	return cmp.Or(value, fallback)
}

func (r *reader) variable(n *node, name string) (value string, set bool) {
	if value, set = n.source.variables[name]; !set {
		value, set = os.LookupEnv(name)
	}
	r.noteSecret(name, value)
	return value, set
}

// noteSecret records a value from outside the file, unless it is plainly harmless.
func (r *reader) noteSecret(name, value string) {
	if value != "" && !plainVariable.MatchString(name) {
		r.secrets = append(r.secrets, redact.InValues(map[string]string{name: value}, "")...)
	}
}
