package pool

import (
	"context"
	"maps"
	"slices"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/internal/upstream"
)

// ListResources fetches one page of a server's resources. The first has no cursor.
func (p *Pool) ListResources(ctx context.Context, server, cursor string) (*Result, error) {
	return p.list(ctx, server, "resources/list", cursor)
}

// ListResourceTemplates fetches one page of a server's resource templates.
func (p *Pool) ListResourceTemplates(ctx context.Context, server, cursor string) (*Result, error) {
	return p.list(ctx, server, "resources/templates/list", cursor)
}

// ListPrompts fetches one page of a server's prompts.
func (p *Pool) ListPrompts(ctx context.Context, server, cursor string) (*Result, error) {
	return p.list(ctx, server, "prompts/list", cursor)
}

// ReadResource reads one resource.
func (p *Pool) ReadResource(ctx context.Context, server, uri string) (*Result, error) {
	if uri == "" {
		return nil, refusal(classify.InvalidRequest, "uri is empty.")
	}
	return p.read(ctx, server, upstream.Request{Method: "resources/read", Name: uri, Params: appendText(nil, "uri", uri)})
}

// GetPrompt fills in one prompt.
func (p *Pool) GetPrompt(ctx context.Context, server, name string, arguments map[string]string) (*Result, error) {
	if name == "" {
		return nil, refusal(classify.InvalidRequest, "name is empty.")
	}
	var members []byte
	for _, key := range slices.Sorted(maps.Keys(arguments)) {
		members = appendText(members, key, arguments[key])
	}
	params := appendMembers(appendText(nil, "name", name), "arguments", members)
	return p.read(ctx, server, upstream.Request{Method: "prompts/get", Name: name, Params: params})
}

func (p *Pool) list(ctx context.Context, server, method, cursor string) (*Result, error) {
	request := upstream.Request{Method: method}
	if cursor != "" {
		request.Params = appendText(nil, "cursor", cursor)
	}
	return p.read(ctx, server, request)
}

// read sends a request that is safe to repeat.
func (p *Pool) read(ctx context.Context, server string, request upstream.Request) (*Result, error) {
	if server == "" {
		return nil, refusal(classify.InvalidRequest, "server is empty.")
	}
	return p.start(ctx, &call{Call: Call{Server: server}, request: request})
}

func appendText(members []byte, name, value string) []byte {
	return rawjson.AppendQuoted(upstream.AppendMember(members, name), value)
}

// appendMembers adds a member whose value is an object with the inner members.
func appendMembers(members []byte, name string, inner []byte) []byte {
	return append(append(append(upstream.AppendMember(members, name), '{'), inner...), '}')
}
