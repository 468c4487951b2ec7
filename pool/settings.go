package pool

import (
	"cmp"
	"time"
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
