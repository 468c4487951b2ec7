package upstream

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// inherited names what programs need to run, and holds none of our own secrets.
var inherited = strings.Fields(`
	PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE TMPDIR TMP TEMP
	HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
	SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
	APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA OS PATHEXT PROCESSOR_ARCHITECTURE
	PROGRAMDATA PROGRAMFILES SYSTEMDRIVE SYSTEMROOT USERNAME USERPROFILE WINDIR`)

func childEnvironment(own map[string]string) []string {
	env := make([]string, 0, len(own)) // Never nil, which would inherit everything.
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		if slices.Contains(inherited, name) || strings.HasPrefix(name, "LC_") || strings.HasPrefix(name, "XDG_") {
			env = append(env, entry)
		}
	}
	for name, value := range own {
		env = append(env, name+"="+value)
	}
	return env
}

// findCommand looks in the server's own PATH, if it has one, as a shell would.
func findCommand(cfg *Config) string {
	if filepath.Base(cfg.Command) != cfg.Command {
		return cfg.Command
	}
	for _, dir := range filepath.SplitList(cfg.Env["PATH"]) {
		if path, err := exec.LookPath(filepath.Join(dir, cfg.Command)); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return cfg.Command
}
