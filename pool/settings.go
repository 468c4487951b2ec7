package pool

import (
	"cmp"
	"reflect"
	"time"

	"github.com/toolpool/toolpool/internal/upstream"
	"github.com/toolpool/toolpool/internal/upstream/auth"
	"github.com/toolpool/toolpool/pool/internal/backend"
)

// settings is a server's configuration with its defaults, and with what follows
// from a field being left out.
type settings struct {
	ServerConfig
	// firstConnectWait bounds a wait for a first connect that is under way.
	firstConnectWait time.Duration
	// givenMaxTimeout is zero if MaxTimeout is a default.
	givenMaxTimeout time.Duration
}

func newSettings(given ServerConfig) *settings {
	s := &settings{ServerConfig: given.WithDefaults(), givenMaxTimeout: given.MaxTimeout}
	if err := given.Validate(); err != nil && s.Problem == "" {
		s.Problem = err.Error()
	}
	if s.firstConnectWait = s.ReadyWait; given.ReadyWait <= 0 {
		s.firstConnectWait = max(s.ReadyWait, s.ConnectTimeout)
	}
	return s
}

// timeouts returns how long a tool may be silent, and how long it may take in all.
func (s *settings) timeouts(tool string) (timeout, maxTimeout time.Duration) {
	switch override := s.Tools.Overrides[tool]; {
	case override.Timeout > 0:
		return override.Timeout, max(override.Timeout, cmp.Or(override.MaxTimeout, s.givenMaxTimeout))
	case override.MaxTimeout > 0:
		return min(s.Timeout, override.MaxTimeout), override.MaxTimeout
	default:
		return s.Timeout, max(s.Timeout, s.MaxTimeout)
	}
}

func (s *settings) forDialer(name string) upstream.Config {
	return upstream.Config{
		Name: name, Command: s.Command, Args: s.Args, Env: s.Env, Dir: s.Dir,
		URL: s.URL, Transport: s.Transport, Headers: s.Headers, Auth: auth.Config(s.Auth),
		CAFile: s.TLS.CAFile, CertFile: s.TLS.CertFile, KeyFile: s.TLS.KeyFile,
		Protocol: s.Protocol, Capabilities: s.ClientCapabilities, Roots: s.Roots,
	}
}

func (s *settings) forBackend() backend.Settings {
	return backend.Settings{
		ConnectTimeout: s.ConnectTimeout, IdleTimeout: s.IdleTimeout, KeepaliveInterval: s.KeepaliveInterval,
		MaxSessions: s.MaxSessions, MaxInFlight: s.MaxInFlight, MaxMessageBytes: s.MaxMessageBytes,
		BreakerThreshold: s.BreakerThreshold, BreakerCooldown: s.BreakerCooldown, Reconnect: backend.Backoff(s.Reconnect),
	}
}

// sameEndpoint reports whether a session opened under s can serve under other,
// which is so if the dialer would be the same.
func (s *settings) sameEndpoint(other *settings) bool {
	return s.Disabled == other.Disabled && s.Problem == other.Problem && reflect.DeepEqual(s.forDialer(""), other.forDialer(""))
}

// transport takes the one that a handshake has found, if any.
func (s *settings) transport(found string) string {
	switch {
	case s.Command != "":
		return upstream.Stdio
	case s.URL != "":
		return cmp.Or(s.Transport, found, upstream.HTTP)
	default:
		return s.Transport
	}
}
