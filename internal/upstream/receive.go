package upstream

import (
	"cmp"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
)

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
			s.receiveOther(p.data, origin)
		}
	case len(p.data) > 0 && (first != 0 || !cursor.AtEnd()) && !s.receiveMessage(p.data, origin):
		s.receiveOther(p.data, origin)
	}
}

func (s *Session) receiveOversize(p packet, origin *exchange) {
	limit := s.dialer.messageLimit()
	if id := responseID(p.data, p.tail); id != 0 {
		s.deliver(id, oversize(p.size(), limit), origin)
		return
	}
	s.dialer.skipped.Add(1)
	s.hooks.Ignored(fmt.Sprintf("skipped a message of %d bytes, since max_message_bytes is %d", p.size(), limit))
	if m, _ := parseMessage(p.data); m.method != "" && rawjson.Valid(m.id) {
		Question{id: m.id, session: s}.Refuse("The request is too large.")
	}
}

// receiveOther handles output that is not a message as it stands.
func (s *Session) receiveOther(data []byte, origin *exchange) {
	s.dialer.skipped.Add(1)
	if m, found := trailingResponse(data); found {
		s.receiveResponse(&m, origin)
	} else if id := brokenResponseID(data); id != 0 {
		s.deliver(id, brokenResponse(data), origin)
	} else {
		s.hooks.Ignored("skipped output that is not MCP: " + string(data[:min(len(data), tailBytes)]))
	}
}

// receiveMessage reports whether data was a JSON-RPC message.
func (s *Session) receiveMessage(data []byte, origin *exchange) bool {
	m, ok := parseMessage(data)
	switch {
	case !ok:
	case m.method != "" && m.id != nil:
		s.receiveRequest(&m, s.originOf(&m, origin))
	case m.method != "":
		s.receiveNotification(&m, origin)
	case m.id != nil:
		s.receiveResponse(&m, origin)
	case m.err != nil:
		s.receiveAnonymousError(&m, origin)
	default:
		s.hooks.Ignored("skipped a result without an id")
	}
	return ok
}

func (s *Session) receiveResponse(m *message, origin *exchange) {
	if id := parseID(m.id); id != 0 {
		s.deliver(id, m.reply(id), origin)
	} else {
		s.hooks.Ignored(fmt.Sprintf("skipped a reply with the id %.64s, which no request had", m.id))
	}
}

// deliver ignores a reply that is late, repeated or on another request's response.
func (s *Session) deliver(id int64, reply Reply, origin *exchange) {
	x := s.waiting(id)
	if x == nil || x.Listener != nil {
		s.signsOfLife.Add(1)
	}
	if x != nil && (origin == nil || origin == x) {
		s.noteTask(x, &reply)
		x.offer(reply)
	}
}

func (s *Session) waiting(id int64) *exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending[id]
}

func (s *Session) receiveNotification(m *message, origin *exchange) {
	var x *exchange
	switch m.method {
	case mcp.MethodNotificationToolsListChanged:
		s.hooks.ToolsChanged()
		s.reportChange(Change{Kind: ToolsChanged})
	case methodProgress:
		s.signsOfLife.Add(1)
		token := parseID(rawjson.Field(m.params, "progressToken"))
		if x = s.waiting(token); x != nil {
			x.noteProgress()
		}
		x = cmp.Or(s.taskProgressed(token, m.params), x)
	case methodTaskStatus:
		s.taskChanged(m.params)
	case "notifications/message":
		x = s.placeLog(s.originOf(m, origin))
	case methodCancelled:
		// Any other id is that of a request from the server.
		if listen := s.waiting(parseID(rawjson.Field(m.params, "requestId"))); listen != nil && listen.Method == methodListen {
			listen.offer(Reply{Evidence: classify.Evidence{End: classify.Lost, Written: true}})
		}
	default:
		s.receiveChange(m, origin)
	}
	if x != nil && x.Listener != nil && (x.Verbose || m.method == methodProgress) {
		x.Listener.Notify(m.method, m.params)
	}
}
