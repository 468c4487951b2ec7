package redact

import (
	"encoding/base64"
	"net/url"
	"os"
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

// Find returns the parts of a server's settings that may be secrets. Nothing
// marks them, so it errs on the side of masking.
func Find(address string, headers map[string]string, args []string, env map[string]string) []string {
	found := inURL(address)
	for name, value := range headers {
		found = append(found, inValue(name, value)...)
	}
	for name, value := range env {
		found = append(found, inValue(name, value)...)
	}
	flag := ""
	for _, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			found = append(found, inValue(flag, arg)...)
			flag = ""
		} else if name, value, joined := strings.Cut(arg, "="); joined {
			found = append(found, inValue(name, value)...)
		} else {
			flag = arg
		}
	}
	return found
}

func inValue(name, value string) []string {
	named := secretName.MatchString(name)
	if !named && (len(value) < minOpaque || harmless.MatchString(value) || isFile(value)) {
		return nil
	}
	found := append(inURL(value), value)
	// "Bearer KEY", "X-Key:KEY" and "NAME=KEY" are echoed without their prefix.
	if cut := strings.LastIndexAny(strings.TrimRight(value, "="), " :="); cut >= 0 {
		if last := value[cut+1:]; len(last) >= minOpaque || secretName.MatchString(name+value[:cut]) {
			found = append(found, last)
		}
	}
	return found
}

func inURL(address string) []string {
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

func isFile(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
