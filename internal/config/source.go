package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// source is a file that lists servers.
type source struct {
	// name is the path as it was given, and path the absolute one.
	name, path string
	dialect    *dialect
	// dir is what the file's relative paths start from.
	dir string
	// workspace is where its servers run, or "" for our own working folder.
	workspace string
	// variables holds what the file itself gives for ${NAME} and ${input:id}.
	variables map[string]string
}

type format struct {
	name  string
	parse func(data []byte, root *node) *syntaxError
}

var (
	formatYAML = &format{"YAML", parseYAML}
	formatJSON = &format{"JSON", parseJSON}
	formatTOML = &format{"TOML", parseTOML}

	jsonStart = regexp.MustCompile(`^\s*(\{|//|/\*)`)
	tomlStart = regexp.MustCompile(`^(\s|#.*\n)*(\[+[\w."' -]+\]|[\w."-]+ *=)`)
)

func formatOf(path string, data []byte) *format {
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case extension == ".yaml", extension == ".yml":
		return formatYAML
	case extension == ".json", extension == ".jsonc", jsonStart.Match(data):
		return formatJSON
	case extension == ".toml", tomlStart.Match(data):
		return formatTOML
	}
	return formatYAML
}

// parse returns the tree of a file and settles its dialect.
func parse(src *source, data []byte, forced *dialect) (*node, error) {
	root := &node{source: src}
	form := formatOf(src.path, data)
	var problem Problem
	switch err := form.parse(data, root); {
	case err != nil:
		problem = Problem{Line: err.line, Message: "invalid " + form.name + ": " + cmp.Or(pastedCause(data, err.line), err.message)}
	case root.kind == null:
		problem.Message = "the file is empty; expected a list of servers under mcp_servers"
	case root.kind != mapping:
		problem.Message = cmp.Or(invisibleAfterKey(root.text), "expected a map with a key such as mcp_servers")
	default:
		if src.dialect = forced; forced == nil {
			src.dialect = detect(root, form)
		}
		return root, nil
	}
	problem.File = src.name
	return nil, errors.New(problem.String())
}

// resolve makes path absolute. A leading ~ is the home folder.
func resolve(dir, path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`) {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, path[1:])
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	if absolute, err := filepath.Abs(filepath.Join(dir, path)); err == nil {
		return absolute
	}
	return filepath.Join(dir, path)
}
