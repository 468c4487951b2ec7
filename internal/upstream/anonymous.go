package upstream

import (
	"cmp"
	"fmt"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// anonymousError is an error with "id": null on a shared stream. It is about one
// of the requests that were waiting when it came: the one that gets no other reply.
type anonymousError struct {
	reply    Reply
	suspects map[*exchange]bool
	// count is how many such errors have come. Each is about another suspect.
	count int
}

// sessionCallers tells whether all calls on a session have come from one caller.
type sessionCallers struct {
	first   *string
	several bool
}

func (c *sessionCallers) add(x *exchange) {
	switch {
	case x.Listener == nil: // It is toolpool's own request.
	case c.first == nil:
		c.first = new(x.Caller)
	case *c.first != x.Caller:
		c.several = true
	}
}

func (s *Session) receiveAnonymousError(m *message, origin *exchange) {
	if origin != nil {
		origin.offer(m.reply(origin.id))
		return
	}
	reply := m.reply(-1)
	quoted := fmt.Sprintf("JSON-RPC error %d without an id: %s", reply.Error.Code, reply.Error.Message)
	s.hooks.Ignored("skipped " + quoted)
	if s.Info.Transport == HTTP {
		return // Each request has a response of its own, so this is about the stream.
	}

	s.mu.Lock()
	// A notification or a response awaits no reply, so nothing would rule it out.
	aboutPost := s.posts > 0 || time.Since(s.postedAt) < attributionWindow
	suspects := map[*exchange]bool{}
	for _, x := range s.pending {
		if x.Method != methodListen {
			suspects[x] = true
		}
	}
	sessionGone := s.Info.Transport == SSE && classify.DoubtsSession(reply.Evidence)
	if !sessionGone {
		reply.End, reply.Detail = classify.Malformed, "sent "+quoted
	}
	// It may be a late reply to a call that was abandoned at any time.
	if reply.MayBeOthers = s.callers.several; reply.MayBeOthers {
		reply.Detail = reply.Summary()
	}
	if !sessionGone && !aboutPost {
		s.anonymous = cmp.Or(s.anonymous, &anonymousError{})
		*s.anonymous = anonymousError{reply, suspects, s.anonymous.count + 1}
		s.blameLastSuspectLocked()
	}
	s.mu.Unlock()

	if sessionGone && (aboutPost || len(suspects) != 1) {
		s.end(reply.Summary())
	} else if sessionGone {
		for x := range suspects {
			x.offer(reply)
		}
	}
}

// clearSuspectLocked notes the end of a request. One that was left without a reply
// may be what the error was about, so then no other is blamed.
func (s *Session) clearSuspectLocked(x *exchange, innocent bool) {
	switch {
	case s.anonymous == nil || !s.anonymous.suspects[x]:
	case innocent:
		delete(s.anonymous.suspects, x)
		s.blameLastSuspectLocked()
	default:
		s.anonymous = nil
	}
}

// blameLastSuspectLocked spares toolpool's own requests, which follow the
// notifications of a handshake too closely to be told from them.
func (s *Session) blameLastSuspectLocked() {
	if len(s.anonymous.suspects) > s.anonymous.count {
		return
	}
	for x := range s.anonymous.suspects {
		if x.Listener != nil {
			x.offer(s.anonymous.reply)
		}
	}
	s.anonymous = nil
}
