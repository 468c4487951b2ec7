package server

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/toolpool/toolpool/internal/rawjson"
)

// validUTF8 repairs text. One stray byte would fail a whole protobuf message.
func validUTF8(s string) string {
	if utf8.ValidString(s) { // Much the faster of the two.
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

func allValidUTF8(texts []string) []string {
	valid := make([]string, len(texts))
	for i, s := range texts {
		valid[i] = validUTF8(s)
	}
	return valid
}

// exactJSON returns a server's JSON for a *_json field. What is not JSON becomes
// a JSON string of its text.
func exactJSON(raw []byte) string {
	if len(raw) > 0 && !rawjson.Valid(raw) {
		return string(rawjson.AppendQuoted(nil, string(raw)))
	}
	return validUTF8(string(raw))
}

// prefix returns at most limit bytes of s, cut between characters.
func prefix(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:max(limit, 0)]
}

// shorten cuts the middle out of a long text. The end of a message often says
// what happens next.
func shorten(s string, limit int) string {
	const gap = " ... "
	if len(s) <= limit {
		return s
	}
	tail := len(s) - limit/4
	for tail < len(s) && !utf8.RuneStart(s[tail]) {
		tail++
	}
	return prefix(s, limit-limit/4-len(gap)) + gap + s[tail:]
}

const (
	// A warning that would be cut below minWarningBytes says too little to be sent.
	minWarningBytes = 32
	maxWarningBytes = 1 << 10
	// listWarningBytes is shared by the warnings in one list of servers.
	listWarningBytes = 1 << 20
)

// fitWarning cuts a warning to the room that the rest of a response leaves for it.
func fitWarning(warning string, room int) string {
	if warning == "" || room < minWarningBytes {
		return ""
	}
	return shorten(validUTF8(warning), min(room, maxWarningBytes))
}

// maxNameBytes bounds a caller's words where they are repeated in errors, logs and traces.
const maxNameBytes = 128

func quote(name string) string { return strconv.Quote(shorten(name, maxNameBytes)) }

// fieldSize returns what a message adds to the one that holds it.
func fieldSize(message proto.Message) int {
	const tag = 1 // For field numbers up to 15.
	return tag + protowire.SizeBytes(proto.Size(message))
}

func count(n int) uint32 {
	if n < 0 || n > math.MaxInt32 {
		return math.MaxInt32
	}
	return uint32(n)
}
