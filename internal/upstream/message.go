package upstream

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
)

// message is one JSON-RPC message. Its slices are raw JSON, or nil if absent.
type message struct {
	method                  string
	id, params, result, err []byte
}

// parseMessage returns what it found even if data is not one whole message.
func parseMessage(data []byte) (m message, ok bool) {
	versioned := false
	cursor := rawjson.New(data)
	for name := range cursor.Members() {
		switch string(name) {
		case "jsonrpc":
			versioned = true
		case "id":
			m.id = unlessNull(cursor.Raw())
		case "method":
			m.method, _ = cursor.Text()
		case "params":
			m.params = unlessNull(cursor.Raw())
		case "result":
			m.result = cursor.Raw()
		case "error":
			m.err = unlessNull(cursor.Raw())
		}
	}
	return m, versioned && cursor.AtEnd() && (m.method != "" || m.result != nil || m.err != nil)
}

func unlessNull(raw []byte) []byte {
	if string(raw) == "null" {
		return nil
	}
	return raw
}

// parseID returns one of our ids, which start at 1, or else 0. Some servers
// send a number back as a string.
func parseID(raw []byte) int64 {
	id, _ := strconv.ParseInt(string(bytes.Trim(raw, `"`)), 10, 64)
	return id
}

// reply turns a response into the end of the request with this id.
func (m *message) reply(id int64) Reply {
	switch {
	case m.err != nil:
		failure := parseError(m.err)
		return Reply{
			Evidence: classify.Evidence{End: classify.ErrorReply, Written: true, Error: failure, ErrorHasID: parseID(m.id) == id},
			Detail:   fmt.Sprintf("answered with JSON-RPC error %d: %s", failure.Code, failure.Message),
		}
	case rawjson.IsObject(m.result):
		return Reply{Evidence: classify.Evidence{End: classify.Result, Written: true}, Result: m.result}
	default:
		return malformed("sent a result that is not a JSON object")
	}
}

func parseError(raw []byte) *classify.RPCError {
	failure := &classify.RPCError{}
	if text, isText := rawjson.Text(raw); isText {
		failure.Message = text
		return failure
	}
	failure.Code, _ = strconv.ParseInt(string(rawjson.Field(raw, "code")), 10, 64)
	failure.Message, _ = rawjson.Text(rawjson.Field(raw, "message"))
	if data := rawjson.Field(raw, "data"); rawjson.Valid(data) {
		failure.Data = bytes.Clone(data)
	}
	return failure
}

var trailingID = regexp.MustCompile(`[^\\]"id"\s*:\s*("?\d+"?)\s*(,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?}\s*$`)

// responseID finds the id of a response of which only the two ends were kept.
func responseID(head, tail []byte) int64 {
	m, _ := parseMessage(head)
	if m.method != "" {
		return 0
	}
	if match := trailingID.FindSubmatch(tail); m.id == nil && match != nil {
		return parseID(match[1])
	}
	return parseID(m.id)
}
