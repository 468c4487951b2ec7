package protoconv

import (
	pb "github.com/toolpool/toolpool/gen/toolpool/v1"
)

// PromptList converts the answer to prompts/list.
var PromptList = Query[*pb.Prompt, *pb.ListPromptsResponse]{
	key:  "prompts",
	item: (*decoder).prompt,
	respond: func(prompts []*pb.Prompt, rest extras) *pb.ListPromptsResponse {
		return &pb.ListPromptsResponse{Prompts: prompts, NextPageToken: rest.nextCursor}
	},
}

// PromptMessages converts the answer to prompts/get.
var PromptMessages = Query[*pb.PromptMessage, *pb.GetPromptResponse]{
	key:     "messages",
	item:    (*decoder).promptMessage,
	unknown: func(raw []byte) *pb.PromptMessage { return &pb.PromptMessage{Content: unknownContent(raw)} },
	respond: func(messages []*pb.PromptMessage, rest extras) *pb.GetPromptResponse {
		return &pb.GetPromptResponse{Messages: messages, Description: rest.description, MetaJson: rest.meta}
	},
}

func (d *decoder) prompt() (*pb.Prompt, bool) {
	prompt := &pb.Prompt{}
	for name := range d.Members() {
		switch string(name) {
		case "name":
			prompt.Name = d.text(d.Raw())
		case "title":
			prompt.Title = d.text(d.Raw())
		case "description":
			prompt.Description = d.text(d.Raw())
		case "_meta":
			prompt.MetaJson = optionalJSON(d.Raw())
		case "arguments":
			for range d.Elements() {
				if argument := d.promptArgument(); argument.GetName() != "" {
					prompt.Arguments = append(prompt.Arguments, argument)
				}
			}
		}
	}
	return prompt, prompt.GetName() != ""
}

func (d *decoder) promptArgument() *pb.PromptArgument {
	argument := &pb.PromptArgument{}
	for name := range d.Members() {
		switch string(name) {
		case "name":
			argument.Name = d.text(d.Raw())
		case "title":
			argument.Title = d.text(d.Raw())
		case "description":
			argument.Description = d.text(d.Raw())
		case "required":
			argument.Required = string(d.Raw()) == "true"
		}
	}
	return argument
}

func (d *decoder) promptMessage() (*pb.PromptMessage, bool) {
	message := &pb.PromptMessage{}
	raw := d.Span(func() {
		for name := range d.Members() {
			switch string(name) {
			case "role":
				message.Role = d.text(d.Raw())
			case "content":
				message.Content = d.content()
			}
		}
	})
	if message.GetContent() == nil {
		message.Content = unknownContent(raw)
	}
	return message, true
}
