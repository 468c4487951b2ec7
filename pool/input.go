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

const (
	// continuationTTL is how long a stateless server's request for input can be answered.
	continuationTTL = 10 * time.Minute
	// maxContinuations bounds how often in a row a call is continued without its
	// caller. The pauses between grow by continuationPause.
	maxContinuations  = 16
	continuationPause = 25 * time.Millisecond
)

// paused is a stateless server's request for input. It is stored as JSON that
// replicas of other releases read, so fields may only be added.
type paused struct {
	Requests []InputRequest `json:"requests"`
	// State is the JSON that the server wants back with the responses.
	State string `json:"state,omitempty"`
	// Answered holds toolpool's own responses, as members of a JSON object.
	Answered string `json:"answered,omitempty"`
}

// run sends a call until it has a result, or a question for its caller. On
// 2026-07-28 a server may end a request early, to have it sent again with its state.
func (c *call) run(ctx context.Context) (*Result, *Failure) {
	for continued := 0; ; continued++ {
		end := c.send(c.onceStarted(ctx))
		if end.failure != nil {
			if end.failure.Info = c.info; continued > 0 && end.failure.Execution == classify.NotStarted {
				end.failure.Execution = classify.MayHaveRun
				end.failure.Message += " The request had begun, and could not be continued."
			}
			return nil, end.failure
		}
		if !end.inputRequired {
			return &Result{JSON: end.result, Info: c.info}, nil
		}
		c.started = true
		pause := readPause(end.result, end.session.dialer.Roots())
		if len(pause.Requests) > 0 {
			return c.askCaller(ctx, pause)
		}
		if pause.State+pause.Answered == "" || continued == maxContinuations {
			failure := unfinished(classify.BadResponse, "Server %q answered input_required without a question, and no result after %d continuations.", c.Server, continued)
			failure.Info = c.info
			return nil, failure
		}
		await(c.onceSent(ctx), nil, time.Now().Add(time.Duration(continued)*continuationPause))
		c.continueWith(pause, nil)
		c.info.Attempts-- // The next request is no retry.
	}
}

// readPause reads an input_required result. roots, if set, answers roots/list.
func readPause(result []byte, roots string) *paused {
	pause := &paused{State: compact(rawjson.Field(result, "requestState"))}
	if pause.State == "null" {
		pause.State = ""
	}
	cursor := rawjson.New(rawjson.Field(result, "inputRequests"))
	for id := range cursor.Members() {
		request := cursor.Raw()
		if method, _ := rawjson.Text(rawjson.Field(request, "method")); method == upstream.MethodRoots && roots != "" {
			pause.Answered = string(upstream.AppendMember([]byte(pause.Answered), string(id))) + roots
		} else {
			pause.Requests = append(pause.Requests, newInputRequest(string(id), method, rawjson.Field(request, "params")))
		}
	}
	return pause
}

// askCaller keeps a pause for the continuation that answers its questions.
func (c *call) askCaller(ctx context.Context, pause *paused) (*Result, *Failure) {
	if !c.AcceptInput {
		return nil, c.inputNotAccepted(c.info)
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
	c.continueWith(pause, responses)
	return c.begin(ctx)
}

// continueWith makes the request the one that follows a pause.
func (c *call) continueWith(pause *paused, responses []string) {
	members := []byte(pause.Answered)
	for i, request := range pause.Requests {
		members = append(upstream.AppendMember(members, request.ID), responses[i]...)
	}
	c.request.Params = c.params
	if len(members) > 0 {
		c.request.Params = appendMembers(c.request.Params, "inputResponses", members)
	}
	if pause.State != "" {
		c.request.Params = append(upstream.AppendMember(c.request.Params, "requestState"), pause.State...)
	}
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
