package redact

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"strings"
)

// minOpaque is the length from which a value of unknown purpose counts as a key.
const minOpaque = 8

var (
	secretName = regexp.MustCompile(`(?i)key|token|secret|pass|pwd|auth|credential|cookie|sig`)
	// harmless matches npm packages and scripts, which an operator needs to read
	// in "cannot find module" and the like.
	harmless = regexp.MustCompile(`^@[\w.-]+/[\w.@^~-]+$|^[\w./\\:~-]+\.(js|mjs|cjs|ts|py|sh|jar|json|ya?ml|toml)$`)
)

// InValues returns the parts of headers or variables that may be secrets. Nothing
// marks a secret, so this and the functions below err on the side of masking.
// Relative paths start from dir.
func InValues(values map[string]string, dir string) []string {
	var found []string
	for name, value := range values {
		found = append(found, inValue(name, value, dir)...)
	}
	return found
}

// InArgs returns the parts of a command's arguments that may be secrets.
func InArgs(args []string, dir string) []string {
	var found []string
	flag := ""
	for _, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			found = append(found, inValue(flag, arg, dir)...)
			flag = ""
		} else if name, value, joined := strings.Cut(arg, "="); joined {
			found = append(found, inValue(name, value, dir)...)
		} else {
			flag = arg
		}
	}
	return found
}

func inValue(name, value, dir string) []string {
	named := secretName.MatchString(name)
	if !named && (len(value) < minOpaque || harmless.MatchString(value) || isPath(value, dir)) {
		return nil
	}
	found := append(InURL(value), value)
	// A server may repeat only the KEY of "Bearer KEY", "X-Key:KEY" or "NAME=KEY".
	if cut := strings.LastIndexAny(strings.TrimRight(value, "="), " :="); cut >= 0 {
		if last := value[cut+1:]; len(last) >= minOpaque || secretName.MatchString(name+value[:cut]) {
			found = append(found, last)
		}
	}
	return found
}

// InURL returns the parts of a URL that may be secrets.
func InURL(address string) []string {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return nil
	}
	var found []string
	if user := parsed.User; user != nil {
		password, _ := user.Password()
		found = append(found, password, base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
		if password == "" {
			found = append(found, user.Username())
		}
	}
	for segment := range strings.SplitSeq(parsed.Path, "/") {
		if len(segment) >= minOpaque {
			found = append(found, segment)
		}
	}
	for name, values := range parsed.Query() {
		for _, value := range append(values, name) {
			if len(value) >= minOpaque || value != name && secretName.MatchString(name) {
				found = append(found, value)
			}
		}
	}
	return found
}
