package pool

import (
	"context"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/spelling"
	"github.com/toolpool/toolpool/internal/upstream"
)

// findTool looks the call's tool up in an endpoint's current list, or in that of the whole
// server if e is nil. Without a list the call goes ahead, as one that is not safe to repeat.
func (c *call) findTool(ctx context.Context, e *endpoint) *Failure {
	tools := &c.server.tools
	current := func() *upstream.ToolList {
		if e != nil {
			return e.catalog.list.Load()
		}
		return tools.known.Load().list
	}
	list := current()
	if c.request.Method != methodCallTool || list != nil && list == c.list {
		return nil
	}
	if !c.config.Tools.allows(c.Tool) {
		return tools.known.Load().notFound(c.Server, c.Tool)
	}
	if list != nil && list.Tools[c.Tool] == nil {
		if failure := tools.refresh(ctx, c.config.ReadyWait); failure != nil {
			return failure
		}
		list = current()
	}
	if c.list, c.request.Tool = list, nil; list == nil {
		return nil
	}
	if c.request.Tool = list.Tools[c.Tool]; c.request.Tool == nil {
		return tools.known.Load().notFound(c.Server, c.Tool)
	}
	return nil
}

func (k *knownTools) notFound(server, tool string) *Failure {
	failure := refusal(classify.ToolNotFound, "Server %q has no tool named %q.", server, tool)
	if k.warning != "" {
		failure.Message += " " + k.warning
	}
	names := make([]string, len(k.visible))
	for i, tool := range k.visible {
		names[i] = tool.Name
	}
	failure.Similar = spelling.Closest(tool, names)
	return failure
}
