package config

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/toolpool/toolpool/internal/config/dialect"
	"github.com/toolpool/toolpool/internal/config/syntax"
	"github.com/toolpool/toolpool/internal/redact"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][\w()]{0,255}$`)
	notInName    = regexp.MustCompile(`\W`)
	// plainVariable matches the variables that say who and where the user is.
	plainVariable = regexp.MustCompile(`(?i)^(HOME|USER|USERNAME|USERPROFILE|LOGNAME|PWD|SHELL|LANG|TE?MP|TMPDIR|(LOCAL)?APPDATA|XDG_\w+|(|PYTHON|NODE_|CLASS|GO|LD_LIBRARY_)PATH)$`)
)

// expand fills in the variables of text, which is n's value or a part of it.
// What a variable holds is never expanded again.
func (r *reader) expand(n *node, text string) string {
	d := r.source(n).dialect
	if !r.spend(text) || !strings.ContainsAny(text, "${") {
		return text
	}
	if !d.ExpandsDollarBraces() && strings.Contains(text, "${") {
		r.warn(n, "${...} is passed on as it is written, because %s does not expand it", d.Name)
	}
	if d.Variables == nil {
		return text
	}
	return d.Variables.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$${" {
			return "${"
		}
		reference := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(match, "$"), "{"), "}")
		if _, left := r.childVariables[reference]; left {
			r.warn(n, "${%s} is left for the server to expand, because env has that name; most servers do not, so write the value itself unless this one does",
				syntax.ShownKey(reference))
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
		return resolve(r.source(n).workspace, ".")
	case "workspaceFolderBasename":
		return filepath.Base(resolve(r.source(n).workspace, "."))
	case "pathSeparator", "/":
		return string(filepath.Separator)
	}
	if r.source(n).dialect == dialect.Gemini {
		switch reference {
		case "extensionPath":
			return filepath.Dir(n.File.Path)
		case "workspacePath":
			return resolve(r.source(n).workspace, ".")
		}
	}
	if path, ok := strings.CutPrefix(reference, "file:"); ok {
		value := strings.TrimSpace(r.contents(n, resolve(r.source(n).dir, r.expand(n, path))).text)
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

// input returns the value for which VS Code would prompt the user.
func (r *reader) input(n *node, id string) string {
	name := "INPUT_" + strings.ToUpper(notInName.ReplaceAllString(id, "_"))
	value, set := r.variable(n, name)
	fallback, hasFallback := r.source(n).variables["input:"+id]
	if !set && !hasFallback {
		r.fail(n, "the input %s has no value; set the variable %s", syntax.ShownKey(id), syntax.ShownKey(name))
	}
	return cmp.Or(value, fallback)
}

func (r *reader) variable(n *node, name string) (value string, set bool) {
	if value, set = r.source(n).variables[name]; !set {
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
