package pool

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/internal/upstream"
)

const (
	maxKeyBytes  = 256
	maxJSONBytes = 16 << 20
	maxJSONDepth = 512
)

// newToolCall checks a tool call and encodes its request.
func newToolCall(given Call) (*call, *Failure) {
	if given.Server == "" || given.Tool == "" {
		return nil, refusal(classify.InvalidRequest, "A call needs both a server and a tool.")
	}
	for _, key := range [...][2]string{
		{"tool", given.Tool},
		{"idempotency_key", given.IdempotencyKey},
		{"session_key", given.SessionKey},
		{"turn_id", given.TurnID},
		{"store_id", given.StoreID},
	} {
		if failure := checkKey(key[0], key[1]); failure != nil {
			return nil, failure
		}
	}
	params := make([]byte, 0, len(`"name":"","arguments":{}`)+len(given.Tool)+len(given.Arguments))
	params = append(rawjson.AppendQuoted(append(params, `"name":`...), given.Tool), `,"arguments":`...)
	params, failure := appendObject(params, "arguments", given.Arguments)
	if failure != nil {
		return nil, failure
	}
	return newCall(given, upstream.Request{Method: methodCallTool, Name: given.Tool, Params: params})
}

// newCall checks and encodes what any kind of request may have.
func newCall(given Call, request upstream.Request) (_ *call, failure *Failure) {
	if request.Meta, failure = encodeMeta(given.Meta); failure != nil {
		return nil, failure
	}
	if given.Continuation != nil {
		if given.Continuation, failure = given.Continuation.compact(); failure != nil {
			return nil, failure
		}
		given.AcceptInput = true
	}
	request.Verbose = given.Notify != nil
	return &call{Call: given, request: request}, nil
}

// encodeMeta leaves out the keys that tie a message to its call or session.
func encodeMeta(text string) (members []byte, _ *Failure) {
	if text == "" {
		return nil, nil
	}
	meta, failure := appendObject(nil, "meta", text)
	cursor := rawjson.New(meta)
	for name := range cursor.Members() {
		if !upstream.IsReservedMeta(string(name)) {
			members = append(upstream.AppendMember(members, string(name)), cursor.Raw()...)
		}
	}
	return members, failure
}

// compact returns a checked copy, since the original is the caller's.
func (c *Continuation) compact() (*Continuation, *Failure) {
	responses, failure := compactResponses(c.Responses)
	return &Continuation{Token: c.Token, Responses: responses, Abandon: c.Abandon}, cmp.Or(failure, checkKey("The continuation's token", c.Token))
}

func compactResponses(responses map[string]string) (map[string]string, *Failure) {
	compact := make(map[string]string, len(responses))
	for id, response := range responses {
		encoded, failure := appendObject(nil, "a response to a question", response)
		if failure != nil {
			return nil, failure
		}
		compact[id] = string(encoded)
	}
	return compact, nil
}

func checkKey(name, value string) *Failure {
	if len(value) > maxKeyBytes {
		return refusal(classify.InvalidRequest, "%s is %d bytes long, and the limit is %d.", name, len(value), maxKeyBytes)
	}
	return nil
}

// appendObject appends one JSON object without its white space, and otherwise
// as it was written. Empty text stands for an empty object.
func appendObject(dst []byte, name, text string) ([]byte, *Failure) {
	if strings.TrimSpace(text) == "" {
		return append(dst, "{}"...), nil
	}
	if len(text) > maxJSONBytes {
		return nil, refusal(classify.InvalidRequest, "The JSON of %s is %d bytes long, and the limit is %d.", name, len(text), maxJSONBytes)
	}
	start := len(dst)
	dst = append(dst, text...)
	value := jsontext.Value(dst[start:])
	if !rawjson.IsObject(value) {
		return nil, refusal(classify.InvalidRequest, "The JSON of %s is not an object.", name)
	}
	if depth := rawjson.Depth(value); depth > maxJSONDepth {
		return nil, refusal(classify.InvalidRequest, "The JSON of %s is nested %d deep, and the limit is %d.", name, depth, maxJSONDepth)
	}
	if err := value.Compact(jsontext.AllowDuplicateNames(false)); err != nil {
		problem := strings.TrimPrefix(err.Error(), "jsontext: ")
		return nil, refusal(classify.InvalidRequest, "The JSON of %s is not one valid object: %.300s.", name, problem)
	}
	return append(dst[:start], value...), nil
}
