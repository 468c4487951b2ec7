package upstream

import (
	"bytes"
	"regexp"

	"github.com/toolpool/toolpool/internal/rawjson"
)

// This file reads what it can from output that is not one whole message.

var (
	responseStart = regexp.MustCompile(`\{\s*"(jsonrpc|id|result|error)"`)
	trailingID    = regexp.MustCompile(`[^\\]"id"\s*:\s*("?\d+"?)\s*(,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?}\s*$`)
)

// trailingResponse returns the response that ends a line after other text, as
// when a server has printed something without a line break.
func trailingResponse(line []byte) (message, bool) {
	line = bytes.TrimSpace(line)
	if !bytes.HasSuffix(line, []byte("}")) {
		return message{}, false
	}
	depth, inString := 0, false
	for at := len(line) - 1; at > 0; at-- {
		switch c := line[at]; {
		case c == '"' && (at-len(bytes.TrimRight(line[:at], `\`)))%2 == 0:
			inString = !inString
		case inString:
		case c == '}':
			depth++
		case c == '{':
			if depth--; depth == 0 {
				m, ok := parseMessage(line[at:])
				return m, ok && m.method == "" && m.id != nil
			}
		}
	}
	return message{}, false
}

// brokenResponseID returns the id of what was meant to be a response, or 0. A log
// line that merely holds an id, or quotes a response in its middle, gives 0.
func brokenResponseID(data []byte) int64 {
	data = bytes.TrimSpace(data)
	if !rawjson.IsObject(data) {
		start := responseStart.FindIndex(data[:min(len(data), 4<<10)])
		if start == nil || !bytes.HasSuffix(data, []byte("}")) {
			return 0
		}
		data = data[start[0]:]
	}
	m, _ := parseMessage(data)
	valid := rawjson.Valid(data)
	if valid && !m.versioned && !rawjson.IsObject(m.result) && !rawjson.IsObject(m.err) || !valid && !m.responds {
		return 0
	}
	return responseID(data, data[max(0, len(data)-keptOfOversize):])
}

// responseID finds the id of a response by its two ends.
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

// brokenResponse is the reply for data in which [brokenResponseID] found an id.
func brokenResponse(data []byte) Reply {
	if rawjson.Valid(data) {
		return malformed(`sent a reply that lacks "jsonrpc", or has neither "result" nor "error"`)
	}
	return malformed("sent a reply that is not valid JSON")
}
