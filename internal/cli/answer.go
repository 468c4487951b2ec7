package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	toolpoolv1 "github.com/toolpool/toolpool/gen/toolpool/v1"
	"github.com/toolpool/toolpool/internal/rawjson"
)

// object is a JSON object under construction.
type object = map[string]any

// answer puts a tool's questions to the user.
func (a *app) answer(ctx context.Context, server string, input *toolpoolv1.InputRequired) (*toolpoolv1.Continuation, error) {
	askers := map[string]func(ctx context.Context, server string, params []byte) (object, error){
		"elicitation/create":     a.elicit,
		"sampling/createMessage": a.sample,
		"roots/list":             a.listRoots,
	}
	continuation := &toolpoolv1.Continuation{Token: input.GetToken(), ResponsesJson: map[string]string{}}
	for _, request := range input.GetRequests() {
		ask := askers[request.GetMethod()]
		if ask == nil {
			return nil, fmt.Errorf("the tool asks for %q, which cannot be answered at a terminal", request.GetMethod())
		}
		if request.GetGuessed() {
			a.warn("The server did not say which call asks this. It may be another call of yours.")
		}
		response, err := ask(ctx, asLine(server), []byte(request.GetParamsJson()))
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(response)
		if err != nil {
			return nil, err
		}
		continuation.ResponsesJson[request.GetId()] = string(encoded)
	}
	return continuation, nil
}

// elicit asks the user to fill in a form or to visit a URL. The end of the input,
// such as Ctrl-D, cancels the request.
func (a *app) elicit(ctx context.Context, server string, params []byte) (object, error) {
	a.stderr.printf("%s asks:\n", server)
	a.stderr.indented(textField(params, "message"))
	question, byDefault := "Answer?", true
	byURL := textField(params, "mode") == "url"
	if byURL {
		// MCP asks for explicit consent here, and forbids opening the URL without it.
		a.stderr.printf("It wants you to open this address in a browser:\n  %s\n", asLine(textField(params, "url")))
		question, byDefault = "If you agree, open it yourself. Do you agree?", false
	}

	response := object{"action": "decline"}
	accepted, err := a.confirm(ctx, question, byDefault)
	if accepted {
		response["action"] = "accept"
		if !byURL {
			response["content"], err = a.fillForm(ctx, rawjson.Field(params, "requestedSchema"))
		}
	}
	if errors.Is(err, io.EOF) {
		return object{"action": "cancel"}, nil
	}
	return response, err
}

// sample has the user reply in the place of a model.
func (a *app) sample(ctx context.Context, server string, params []byte) (object, error) {
	a.stderr.printf("%s asks for a model's reply to:\n", server)
	if system := textField(params, "systemPrompt"); system != "" {
		a.stderr.indented("system: " + system)
	}
	messages := rawjson.New(rawjson.Field(params, "messages"))
	for range messages.Elements() {
		message := messages.Raw()
		content := rawjson.Field(message, "content")
		text := textField(content, "text")
		if text == "" {
			text = clip(string(content), 2000)
		}
		a.stderr.indented(textField(message, "role") + ": " + text)
	}
	reply, err := a.prompt(ctx, "Reply:")
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the input ended before a reply was given")
	}
	return object{
		"role": "assistant", "content": object{"type": "text", "text": reply}, "model": "toolpool-call", "stopReason": "endTurn",
	}, err
}

func (a *app) listRoots(ctx context.Context, server string, _ []byte) (object, error) {
	a.stderr.printf("%s asks which folders it may work in.\n", server)
	roots := []object{}
	for {
		folder, err := a.prompt(ctx, "Folder (empty to finish):")
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if folder == "" {
			return object{"roots": roots}, nil
		}
		if folder, err = filepath.Abs(folder); err != nil {
			return nil, err
		}
		uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(folder), "/")}
		roots = append(roots, object{"uri": uri.String()})
	}
}

func textField(object []byte, name string) string {
	text, _ := rawjson.Text(rawjson.Field(object, name))
	return text
}
