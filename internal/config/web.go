package config

import (
	"regexp"

	"github.com/toolpool/toolpool/internal/glob"
)

// HTTP holds the settings of the HTTP listener.
type HTTP struct {
	// Listen is empty unless the file sets it.
	Listen         string
	AllowedHosts   []string
	AllowedOrigins []string
}

var (
	hostPattern   = regexp.MustCompile(`^[\w*.-]+$`)
	originPattern = regexp.MustCompile(`(?i)^[a-z][a-z0-9+.-]*://([\w*.-]+(:(\d+|\*))?|\[[0-9a-f:]+\](:\d+)?)$`)
)

func (r *reader) allowedHosts(n *node) {
	r.file.HTTP.AllowedHosts = r.patterns(n, hostPattern, "a host name with no scheme or port, such as tools.example.com or *.example.com")
}

func (r *reader) allowedOrigins(n *node) {
	r.file.HTTP.AllowedOrigins = r.patterns(n, originPattern, "an origin with a scheme and no path, such as https://app.example.com or http://localhost:*")
}

func (r *reader) patterns(n *node, form *regexp.Regexp, expected string) []string {
	words := r.words(n)
	for _, word := range words {
		if !form.MatchString(word) || !glob.Valid(word) {
			r.fail(n, "expected %s", expected)
		}
	}
	return words
}
