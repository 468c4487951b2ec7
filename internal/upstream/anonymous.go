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

func (s *Session) receiveAnonymousError(m *message, origin *exchange) {
	if origin != nil {
		origin.offer(m.reply(origin.id))
		return
	}
	reply := m.reply(-1)
	named := fmt.Sprintf("JSON-RPC error %d without an id", reply.Error.Code)
	s.hooks.Ignored("skipped " + named + ": " + reply.Error.Message)
	reply.Detail = "sent " + named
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
	endsAll := sessionGone && (aboutPost || len(suspects) != 1)
	if sessionGone && !endsAll {
		for x := range suspects {
			s.offerAnonymousLocked(x, reply)
		}
	} else if !sessionGone && !aboutPost {
		reply.End = classify.Malformed
		s.anonymous = cmp.Or(s.anonymous, &anonymousError{})
		*s.anonymous = anonymousError{reply, suspects, s.anonymous.count + 1}
		s.blameLastSuspectLocked()
	}
	s.mu.Unlock()

	if endsAll {
		s.end(reply.Detail)
	}
}

// offerAnonymousLocked ends a request with the error. That may be a late reply to any call
// that the session has had, so the request gets its text only if it can be nobody else's.
func (s *Session) offerAnonymousLocked(x *exchange, reply Reply) {
	if reply.MayBeAboutOtherCaller = !s.callers.onlyThatOf(x); !reply.MayBeAboutOtherCaller {
		reply.Detail += ": " + reply.Error.Message
	}
	x.offer(reply)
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
			s.offerAnonymousLocked(x, s.anonymous.reply)
		}
	}
	s.anonymous = nil
}
