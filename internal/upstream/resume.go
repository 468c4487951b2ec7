package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
)

// SessionRef is what another process needs to go on with a Streamable HTTP session.
// It is stored, so fields may only be added.
type SessionRef struct {
	// Endpoint is a hash of the configured URL, so that the rest goes to no other server.
	Endpoint string `json:"endpoint"`
	// Path is set if the handshake was redirected.
	Path     string `json:"path,omitempty"`
	Protocol string `json:"protocol"`
	ID       string `json:"id,omitempty"`
	// Cookie is the value of that header.
	Cookie string `json:"cookie,omitempty"`
}

// Ref returns nil for a session that cannot outlive its process.
func (s *Session) Ref() *SessionRef {
	w, streamable := s.wire.(*streamableWire)
	if !streamable {
		return nil
	}
	to, header := w.target.Load(), http.Header{}
	s.cookies.addTo(header, to.url)
	ref := &SessionRef{Endpoint: w.endpoint.hash(), Protocol: s.protocolVersion(), ID: to.sessionID, Cookie: header.Get("Cookie")}
	if path := to.url.RequestURI(); path != w.endpoint.url.RequestURI() {
		ref.Path = path
	}
	return ref
}

func (e *endpoint) hash() string {
	sum := sha256.Sum256([]byte(e.url.String()))
	return hex.EncodeToString(sum[:16])
}

// Resume goes on with a session for the sake of one task, and does no I/O. It returns
// nil if the session is another endpoint's. Other tasks and processes may use the same
// session, so it neither opens the session's own stream nor ends it at the server.
func (d *Dialer) Resume(ref *SessionRef) *Session {
	if d.endpoint == nil || ref.Endpoint != d.endpoint.hash() {
		return nil
	}
	to := &target{url: new(*d.endpoint.url), sessionID: ref.ID}
	if moved, err := url.ParseRequestURI(ref.Path); err == nil {
		to.url.Path, to.url.RawPath, to.url.RawQuery = moved.Path, moved.RawPath, moved.RawQuery
	}
	s, _ := d.start(context.Background(), Hooks{ToolsChanged: func() {}, MayBeGone: func() {}, Ignored: func(string) {}}, HTTP)
	s.wire.(*streamableWire).target.Store(to)
	s.protocol.Store(ref.Protocol)
	s.Info.ProtocolVersion, s.Info.tasks = ref.Protocol, true
	s.kept.Store(true)
	if s.stateless() {
		s.meta = s.statelessMeta(&s.dialer.cfg)
	}
	cookies, _ := http.ParseCookie(ref.Cookie) // There are none if it is empty.
	s.cookies.add(cookies, to.url)
	return s
}
