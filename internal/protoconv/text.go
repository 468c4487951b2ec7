package protoconv

import (
	"math"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/internal/rawjson"
)

// ValidUTF8 repairs text, because one stray byte would fail a whole protobuf message.
func ValidUTF8(s string) string {
	if utf8.ValidString(s) { // Much the faster of the two.
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

func allValidUTF8(texts []string) []string {
	valid := make([]string, len(texts))
	for i, s := range texts {
		valid[i] = ValidUTF8(s)
	}
	return valid
}

// exactJSON returns a server's JSON for a *_json field. What is not JSON becomes
// a JSON string of its text.
func exactJSON(raw []byte) string {
	if len(raw) > 0 && !rawjson.Valid(raw) {
		return string(rawjson.AppendQuoted(nil, string(raw)))
	}
	return ValidUTF8(string(raw))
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
	return clip.Middle(ValidUTF8(warning), min(room, maxWarningBytes))
}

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
