package pool

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/internal/upstream"
)

// continuationTTL is how long a stateless server's request for input can be answered.
const continuationTTL = 10 * time.Minute

// paused is a stateless server's request for input. It is stored as JSON that
// replicas of other releases read, so fields may only be added.
type paused struct {
	Requests []InputRequest `json:"requests"`
	// State is the JSON that the server wants back with the responses.
	State string `json:"state,omitempty"`
}

// answer turns a server's result into the caller's. On 2026-07-28, a result may
// be a request for input.
func (c *call) answer(ctx context.Context, result []byte) (*Result, *Failure) {
	// The search spares most results a walk, and is fast because its first byte is rare.
	if !bytes.Contains(result, []byte(`_required"`)) || string(rawjson.Field(result, "resultType")) != `"input_required"` {
		return &Result{JSON: result, Info: c.info}, nil
	}
	if !c.AcceptInput {
		return nil, c.inputNotAccepted(c.info)
	}
	pause := paused{State: compact(rawjson.Field(result, "requestState"))}
	cursor := rawjson.New(rawjson.Field(result, "inputRequests"))
	for id := range cursor.Members() {
		request := cursor.Raw()
		method, _ := rawjson.Text(rawjson.Field(request, "method"))
		pause.Requests = append(pause.Requests, newInputRequest(string(id), method, rawjson.Field(request, "params")))
	}
	token := rand.Text()
	encoded, _ := json.Marshal(pause) // Plain structs always encode.
	if err := c.stash(ctx, token, encoded); err != nil {
		return nil, unfinished(classify.InputRequired, "Server %q asked for input, and toolpool could not keep the request: %v.", c.Server, err)
	}
	return &Result{InputRequired: &InputRequired{Token: token, Requests: pause.Requests}, Info: c.info}, nil
}

func (c *call) stash(ctx context.Context, token string, pause []byte) error {
	return c.server.pool.store.Stash(context.WithoutCancel(ctx), c.tokenKey(token), pause, continuationTTL)
}

// tokenKey binds a token to the caller and the tool that it was issued for.
func (c *call) tokenKey(token string) string { return storeKey(c.Caller, c.Server, c.Tool, token) }

func (c *call) inputNotAccepted(info CallInfo) *Failure {
	failure := unfinished(classify.InputRequired, "Server %q asked for input, and the request did not set accept_input.", c.Server)
	failure.Info = info
	return failure
}

// resume gives the caller's responses to the call that asked for them.
func (c *call) resume(ctx context.Context) (*Result, *Failure) {
	token := c.Continuation.Token
	if strings.HasPrefix(token, heldPrefix) {
		return c.resumeHeld(ctx)
	}
	stashed, err := c.server.pool.store.Take(ctx, c.tokenKey(token))
	if err != nil {
		return nil, storeFailure(err)
	}
	var pause paused
	if json.Unmarshal(stashed, &pause) != nil {
		return nil, continuationExpired()
	}
	result, failure := c.resend(ctx, &pause)
	if failure != nil && failure.Execution == classify.NotStarted {
		_ = c.stash(ctx, token, stashed) // If this fails, the next try learns that the token is gone.
	}
	return result, failure
}

func (c *call) resend(ctx context.Context, pause *paused) (*Result, *Failure) {
	responses, failure := c.responsesTo(pause.Requests)
	if failure != nil {
		return nil, failure
	}
	var members []byte
	for i, request := range pause.Requests {
		members = append(upstream.AppendMember(members, request.ID), responses[i]...)
	}
	if len(members) > 0 {
		c.request.Params = appendMembers(c.request.Params, "inputResponses", members)
	}
	if pause.State != "" {
		c.request.Params = append(upstream.AppendMember(c.request.Params, "requestState"), pause.State...)
	}
	return c.begin(ctx)
}

func continuationExpired() *Failure {
	return unfinished(classify.ContinuationExpired, "The continuation's token was used, has expired, or was issued for another caller or tool.")
}

// responsesTo returns the caller's response to each request, in their order.
func (c *call) responsesTo(requests []InputRequest) ([]string, *Failure) {
	responses := make([]string, len(requests))
	for i, request := range requests {
		response, given := c.Continuation.Responses[request.ID]
		if !given {
			return nil, refusal(classify.InvalidRequest, "The continuation has no response for the request %.256q.", request.ID)
		}
		if responses[i] = response; request.Method == "elicitation/create" {
			responses[i] = string(withDefaults([]byte(response), []byte(request.Params)))
		}
	}
	return responses, nil
}

// withDefaults adds to an accepted elicitation the schema's default for each
// field that it leaves out.
func withDefaults(response, params []byte) []byte {
	properties := rawjson.Field(rawjson.Field(params, "requestedSchema"), "properties")
	if action, _ := rawjson.Text(rawjson.Field(response, "action")); action != "accept" || properties == nil {
		return response
	}
	var others, content []byte
	given := map[string]bool{}
	cursor := rawjson.New(response)
	for name := range cursor.Members() {
		if string(name) != "content" {
			others = append(upstream.AppendMember(others, string(name)), cursor.Raw()...)
			continue
		}
		for field := range cursor.Members() {
			given[string(field)] = true
			content = append(upstream.AppendMember(content, string(field)), cursor.Raw()...)
		}
	}
	cursor = rawjson.New(properties)
	for field := range cursor.Members() {
		if value := rawjson.Field(cursor.Raw(), "default"); value != nil && !given[string(field)] {
			content = append(upstream.AppendMember(content, string(field)), value...)
		}
	}
	return append(append([]byte("{"), appendMembers(others, "content", content)...), '}')
}

func newInputRequest(id, method string, params []byte) InputRequest {
	request := InputRequest{ID: strings.ToValidUTF8(id, "\uFFFD"), Method: method, Params: compact(params)}
	if !strings.HasPrefix(request.Params, "{") {
		request.Params = "{}"
	}
	return request
}

// compact returns a server's JSON as one line of valid UTF-8, or "" if it is not JSON.
func compact(raw []byte) string {
	value := jsontext.Value(bytes.ToValidUTF8(raw, []byte("\uFFFD")))
	if value.Compact() != nil {
		return ""
	}
	return string(value)
}
