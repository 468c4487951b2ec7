package upstream

import (
	"bytes"
	"io"
	"strings"
	"sync"
)

const (
	tailBytes = 8 << 10
	// lastLines is enough for an error and a short stack trace.
	lastLines = 20
	// secretBytes is how much of a cut line may be the rest of a secret.
	secretBytes = 4 << 10
)

// tail keeps the end of what a server's processes wrote to stderr.
type tail struct {
	mu   sync.Mutex
	data []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	if excess := len(t.data) - tailBytes; excess > 0 {
		t.data, t.cut = append(t.data[:0], t.data[excess:]...), true
	}
	return len(p), nil
}

// LastStderr returns the last lines that the session's child wrote to stderr, masked.
func (s *Session) LastStderr() string {
	lines := strings.Split(strings.TrimSpace(s.stderr.masked(s.dialer.host.Redactor.Text)), "\n")
	return strings.Join(lines[max(0, len(lines)-lastLines):], "\n")
}

// copyStderr copies with a small buffer, since most servers write little.
func (s *Session) copyStderr(r io.Reader) {
	_, _ = io.CopyBuffer(io.MultiWriter(&s.stderr, &s.dialer.stderr), struct{ io.Reader }{r}, make([]byte, tailBytes))
}

// masked returns the tail with its secrets masked. What is left of a secret that
// was cut in two cannot be recognised, so a cut line is dropped.
func (t *tail) masked(mask func(string) string) string {
	t.mu.Lock()
	data, cut := bytes.Clone(t.data), t.cut
	t.mu.Unlock()
	text := mask(string(data))
	if cut {
		limit := min(len(text), secretBytes)
		if end := strings.IndexByte(text[:limit], '\n'); end >= 0 {
			limit = end + 1
		}
		text = text[limit:]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
