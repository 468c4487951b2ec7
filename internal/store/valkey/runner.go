package valkey

import (
	"log/slog"

	"github.com/valkey-io/valkey-go"
)

// Scripts runs another package's scripts on a connection of its own, so that they
// never queue ahead of a claim.
type Scripts struct{ link *link }

// OpenScripts connects in the background, as [Open] does.
func OpenScripts(url string, logger *slog.Logger) (*Scripts, error) {
	at, err := parseURL(url)
	if err != nil {
		return nil, badURL(err)
	}
	return &Scripts{newLink(at, defaultTiming, logger)}, nil
}

// Run runs a script that returns a list of strings. It fails at once while the server is down.
func (s *Scripts) Run(script *valkey.Lua, keys []string, args ...string) ([]string, error) {
	return s.link.run(script, keys, args...)
}

// Close ends the connection.
func (s *Scripts) Close() { s.link.close() }
