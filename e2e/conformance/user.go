package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	"github.com/toolpool/toolpool/e2e/internal/harness"
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// listPatience is within the 30 s that the suite gives a client by default.
const listPatience = 20 * time.Second

// user does what a person would: lists tools, calls them, answers, logs in.
type user struct {
	tp     *harness.Toolpool
	logins int
}

type toolCall struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func (u *user) work(ctx context.Context, s scenario) error {
	tools, err := u.listTools(ctx)
	if err != nil {
		return err
	}
	// Every call is begun before any is continued, so that their input could get mixed.
	var waiting []*pb.CallToolRequest
	for _, call := range s.calls(tools) {
		waiting = append(waiting, &pb.CallToolRequest{
			Server: serverName, Tool: call.Name, AcceptInput: true,
			Args: &pb.CallToolRequest_ArgumentsJson{ArgumentsJson: string(call.Arguments)},
		})
	}
	for ; len(waiting) > 0; waiting = waiting[1:] {
		request := waiting[0]
		response, err := u.call(ctx, request)
		if err != nil {
			return fmt.Errorf("%s: %w", request.GetTool(), err)
		}
		if input := response.GetInputRequired(); input != nil {
			request.Continuation = answer(input)
			waiting = append(waiting, request)
		}
	}
	if s.name == "http-standard-headers" {
		return u.readResourcesAndPrompts(ctx)
	}
	return nil
}

func (s scenario) calls(tools []*pb.Tool) []toolCall {
	switch {
	case s.ToolCalls != nil:
		return s.ToolCalls
	case s.name == "json-schema-ref-no-deref":
		return nil // this server only lists
	case s.name == "json-schema-2020-12-preservation":
		tools = slices.DeleteFunc(tools, func(tool *pb.Tool) bool { return tool.GetName() == "json_schema_echo" })
	}
	var calls []toolCall
	for _, tool := range tools {
		call := toolCall{tool.GetName(), sampleArguments(tool.GetInputSchemaJson())}
		if s.name == "json-schema-2020-12-preservation" {
			call = toolCall{"json_schema_echo", json.RawMessage(`{"schema":` + tool.GetInputSchemaJson() + `}`)}
		}
		calls = append(calls, call)
	}
	return calls
}

// sampleArguments has a value for each property of a simple type.
func sampleArguments(schema string) json.RawMessage {
	var parsed struct {
		Properties map[string]struct{ Type string }
	}
	_ = json.Unmarshal([]byte(schema), &parsed) // properties of other shapes are left out
	samples := object{"string": "sample", "number": 2, "integer": 3, "boolean": true}
	arguments := object{}
	for name, property := range parsed.Properties {
		if sample, ok := samples[property.Type]; ok {
			arguments[name] = sample
		}
	}
	encoded, _ := json.Marshal(arguments) // the samples always encode
	return encoded
}

// answer accepts each form as it stands, which leaves its defaults to toolpool.
func answer(input *pb.InputRequired) *pb.Continuation {
	responses := map[string]string{}
	for _, request := range input.GetRequests() {
		responses[request.GetId()] = `{"action":"accept","content":{}}`
	}
	return &pb.Continuation{Token: input.GetToken(), ResponsesJson: responses}
}

func (u *user) listTools(ctx context.Context) ([]*pb.Tool, error) {
	for began := time.Now(); ; {
		list, err := u.tp.Tools.ListTools(ctx, &pb.ListToolsRequest{Servers: []string{serverName}})
		if err != nil {
			return nil, err
		}
		server, err := u.tp.Tools.GetServer(ctx, &pb.GetServerRequest{Name: serverName})
		if err != nil {
			return nil, err
		}
		switch state := list.GetServers()[0].GetState(); {
		case state == pb.ServerState_SERVER_STATE_READY && (len(list.GetTools()) > 0 || !list.GetServers()[0].GetStale()):
			return list.GetTools(), nil
		case state == pb.ServerState_SERVER_STATE_NEEDS_AUTH && u.logins < maxLogins:
			if err := u.login(ctx); err != nil {
				return nil, err
			}
		case state == pb.ServerState_SERVER_STATE_NEEDS_AUTH || time.Since(began) > listPatience:
			return nil, fmt.Errorf("no list of tools: the server is %s: %s", state, server.GetServer().GetLastError())
		default: // it is connecting, or has yet to list
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (u *user) call(ctx context.Context, request *pb.CallToolRequest) (*pb.CallToolResponse, error) {
	for {
		response, err := u.tp.Tools.CallTool(ctx, request)
		if !needsAuth(err) || u.logins == maxLogins {
			return response, err
		}
		if err := u.login(ctx); err != nil {
			return nil, err
		}
	}
}

func needsAuth(err error) bool {
	return slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		failure, _ := detail.(*pb.CallFailure)
		return failure.GetReason() == pb.FailureReason_FAILURE_REASON_NEEDS_AUTH
	})
}

func (u *user) readResourcesAndPrompts(ctx context.Context) error {
	resources, err := u.tp.Resources.ListResources(ctx, &pb.ListResourcesRequest{Server: serverName})
	if err != nil {
		return err
	}
	for _, resource := range resources.GetResources() {
		if _, err := u.tp.Resources.ReadResource(ctx, &pb.ReadResourceRequest{Server: serverName, Uri: resource.GetUri()}); err != nil {
			return err
		}
	}
	prompts, err := u.tp.Prompts.ListPrompts(ctx, &pb.ListPromptsRequest{Server: serverName})
	if err != nil {
		return err
	}
	for _, prompt := range prompts.GetPrompts() {
		if _, err := u.tp.Prompts.GetPrompt(ctx, &pb.GetPromptRequest{Server: serverName, Name: prompt.GetName()}); err != nil {
			return err
		}
	}
	return nil
}
