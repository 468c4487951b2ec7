package upstream

import (
	"fmt"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
)

// abandonedFor is how long a cancelled request is assumed to run on. For so
// long, a message that names no request may be about that one.
const abandonedFor = 10 * time.Second

// packet is one line, event or body from the server.
type packet struct {
	data []byte
	// If dropped is set, data is only the start, and tail the end.
	dropped int
	tail    []byte
}

func (p *packet) size() int { return len(p.data) + p.dropped }

// receive handles a packet. origin is the request on whose own HTTP response it
// came, or nil if it came on a stream that all requests share.
func (s *Session) receive(p packet, origin *exchange) {
	cursor := rawjson.New(p.data)
	switch first := cursor.Peek(); {
	case p.dropped > 0:
		s.receiveOversize(p, origin)
	case first == '[': // Revision 2025-03-26 allows batches.
		understood := false
		for range cursor.Elements() {
			understood = s.receiveMessage(cursor.Raw(), origin) || understood
		}
		if !understood {
			s.dialer.skipped.Add(1)
		}
	case first != 0 && !s.receiveMessage(p.data, origin):
		s.dialer.skipped.Add(1)
	}
}

func (s *Session) receiveOversize(p packet, origin *exchange) {
	if id := responseID(p.data, p.tail); id != 0 {
		s.deliver(id, oversize(p.size(), s.dialer.messageLimit()), origin)
		return
	}
	s.dialer.skipped.Add(1)
}

// receiveMessage reports whether data was a JSON-RPC message.
func (s *Session) receiveMessage(data []byte, origin *exchange) bool {
	m, ok := parseMessage(data)
	switch {
	case !ok:
	case m.method != "" && m.id != nil:
		s.receiveRequest(&m, origin)
	case m.method != "":
		s.receiveNotification(&m, origin)
	case m.id != nil:
		id := parseID(m.id)
		s.deliver(id, m.reply(id), origin)
	case m.err != nil:
		s.receiveAnonymousError(&m, origin)
	}
	return ok
}

// deliver ignores a reply that is late, repeated or on another request's response.
func (s *Session) deliver(id int64, reply Reply, origin *exchange) {
	if x := s.waiting(id); x != nil && (origin == nil || origin == x) {
		select {
		case x.replied <- reply:
		default:
		}
	}
}

func (s *Session) waiting(id int64) *exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending[id]
}

// receiveAnonymousError handles an error with "id": null. On a shared stream it
// could be about anything, so it only counts if it says that the session is gone.
func (s *Session) receiveAnonymousError(m *message, origin *exchange) {
	if origin != nil {
		s.deliver(origin.id, m.reply(origin.id), origin)
		return
	}
	reply := m.reply(0)
	if s.Info.Transport != SSE || !classify.DoubtsSession(reply.Evidence) {
		return
	}
	// It may be about a message that awaits no reply, while the one call runs on.
	s.mu.Lock()
	ambiguous := s.posts > 0 || time.Since(s.postedAt) < abandonedFor
	s.mu.Unlock()
	if x := s.only(func(*exchange) bool { return true }); x != nil && !ambiguous {
		s.deliver(x.id, m.reply(x.id), nil)
	} else {
		s.end(reply.Detail)
	}
}

func (s *Session) receiveNotification(m *message, origin *exchange) {
	var x *exchange
	switch m.method {
	case mcp.MethodNotificationToolsListChanged:
		s.hooks.ToolsChanged()
	case "notifications/progress":
		x = s.waiting(parseID(rawjson.Field(m.params, "progressToken")))
	case "notifications/message":
		x = s.concerned(origin)
	}
	if x != nil && x.Verbose {
		x.Listener.Notify(m.method, m.params)
	}
}

var capabilityOf = map[string]string{
	"elicitation/create":     "elicitation",
	"sampling/createMessage": "sampling",
	"roots/list":             "roots",
}

func (s *Session) receiveRequest(m *message, origin *exchange) {
	if !rawjson.Valid(m.id) {
		s.dialer.skipped.Add(1)
		return
	}
	question := Question{Method: m.method, Params: m.params, Guessed: origin == nil, id: m.id, session: s}
	if m.method == "ping" {
		question.Answer("{}")
	} else if !slices.Contains(s.dialer.cfg.Capabilities, capabilityOf[m.method]) {
		question.refuse(mcp.METHOD_NOT_FOUND, "The client does not support this method.")
	} else if x := s.concerned(origin); x != nil {
		x.Listener.Ask(question)
	} else {
		question.Refuse("The request cannot be tied to exactly one call.")
	}
}

// concerned returns the caller's request that a message is about, or nil if
// that is not certain.
func (s *Session) concerned(origin *exchange) *exchange {
	if origin == nil {
		return s.only(func(x *exchange) bool { return x.Listener != nil })
	}
	if origin.Listener == nil {
		return nil
	}
	return origin
}

// only returns the one running request that qualifies, or nil.
func (s *Session) only(qualifies func(*exchange) bool) *exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.abandonedAt) < abandonedFor {
		return nil
	}
	var found *exchange
	for _, x := range s.pending {
		if !qualifies(x) {
			continue
		}
		if found != nil {
			return nil
		}
		found = x
	}
	return found
}

// Question is a request from an older server, in the middle of a call.
type Question struct {
	Method string
	// Params is not validated, and may be nil.
	Params []byte
	// Guessed is set if nothing ties it to the call but that no other was running.
	Guessed bool

	id      []byte
	session *Session
}

// Answer sends a result: one JSON object without a line break.
func (q Question) Answer(result string) {
	q.session.postSoon(responseFrame(q.id, "result", result))
}

// Refuse tells the server that it will get no result.
func (q Question) Refuse(why string) { q.refuse(mcp.INTERNAL_ERROR, why) }

func (q Question) refuse(code int, why string) {
	body := fmt.Sprintf(`{"code":%d,"message":%s}`, code, rawjson.AppendQuoted(nil, why))
	q.session.postSoon(responseFrame(q.id, "error", body))
}
