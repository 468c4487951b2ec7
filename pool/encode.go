package pool

import (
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

// encode checks a tool call and turns it into a request.
func (c *call) encode() *Failure {
	if c.Server == "" || c.Tool == "" {
		return refusal(classify.InvalidRequest, "A call needs both a server and a tool.")
	}
	for _, key := range [...][2]string{
		{"tool", c.Tool},
		{"idempotency_key", c.IdempotencyKey},
		{"session_key", c.SessionKey},
		{"turn_id", c.TurnID},
		{"store_id", c.StoreID},
	} {
		if failure := checkKey(key[0], key[1]); failure != nil {
			return failure
		}
	}
	params := make([]byte, 0, len(`"name":"","arguments":{}`)+len(c.Tool)+len(c.Arguments))
	params = append(rawjson.AppendQuoted(append(params, `"name":`...), c.Tool), `,"arguments":`...)
	params, failure := appendObject(params, "arguments", c.Arguments)
	if failure != nil {
		return failure
	}
	c.request = upstream.Request{Method: methodCallTool, Name: c.Tool, Params: params, Verbose: c.Notify != nil}
	if failure := c.encodeMeta(); failure != nil {
		return failure
	}
	return c.encodeContinuation()
}

// encodeMeta leaves out the keys that tie a message to its call or session.
func (c *call) encodeMeta() *Failure {
	if c.Meta == "" {
		return nil
	}
	meta, failure := appendObject(nil, "meta", c.Meta)
	cursor := rawjson.New(meta)
	for name := range cursor.Members() {
		if !upstream.IsReservedMeta(string(name)) {
			c.request.Meta = append(upstream.AppendMember(c.request.Meta, string(name)), cursor.Raw()...)
		}
	}
	return failure
}

func (c *call) encodeContinuation() *Failure {
	if c.Continuation == nil {
		return nil
	}
	responses, failure := compactResponses(c.Continuation.Responses)
	if failure != nil {
		return failure
	}
	c.Continuation, c.AcceptInput = &Continuation{Token: c.Continuation.Token, Responses: responses, Abandon: c.Continuation.Abandon}, true
	return checkKey("The continuation's token", c.Continuation.Token)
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
