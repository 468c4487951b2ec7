package valkey

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// CheckURL returns the error that [Open] would, which quotes no part of url.
func CheckURL(url string) error {
	if _, err := parseURL(url); err != nil {
		return badURL(err)
	}
	return nil
}

func badURL(problem error) error {
	return fmt.Errorf("the store's URL %w; expected redis://[[USER]:PASSWORD@]HOST[:PORT][/DB] or rediss://, "+
		"with the password percent-encoded", problem)
}

// endpoint says where a Valkey server is and how to log in.
type endpoint struct {
	addr, user, password string
	db                   int
	tls                  *tls.Config
}

// parseURL quotes nothing in its errors: in a malformed URL, any part may be a
// piece of the password.
func parseURL(raw string) (endpoint, error) {
	var at endpoint
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return at, errors.New("is malformed")
	case u.Scheme != "redis" && u.Scheme != "rediss":
		return at, errors.New("has an unknown scheme")
	case strings.ContainsAny(raw, "?#"):
		return at, errors.New("has a query or a fragment")
	case u.Hostname() == "":
		return at, errors.New("has no host")
	}
	port := "6379"
	if u.Port() != "" {
		port = u.Port()
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return at, errors.New("has a port outside 1 to 65535")
	}
	at.addr = net.JoinHostPort(u.Hostname(), port)
	if db := strings.TrimPrefix(u.Path, "/"); db != "" {
		if at.db, err = strconv.Atoi(db); err != nil || at.db < 0 {
			return at, errors.New("has a path that is not a database number")
		}
	}
	if password, ok := u.User.Password(); ok {
		at.user, at.password = u.User.Username(), password
	} else {
		at.password = u.User.Username() // That is how valkey-cli reads redis://PASSWORD@HOST.
	}
	if u.Scheme == "rediss" {
		at.tls = &tls.Config{ServerName: u.Hostname(), MinVersion: tls.VersionTLS12}
	}
	return at, nil
}
