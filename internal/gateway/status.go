package gateway

import (
	"context"

	"github.com/toolpool/toolpool/internal/access"
	"github.com/toolpool/toolpool/pool"
)

// ListServers describes the servers that the caller sees, each with the tools that it may call.
func (g *Gateway) ListServers(ctx context.Context, req Request) (servers []pool.Status, err error) {
	op := &operation{Request: req, name: "list_servers", needs: needsCaller}
	err = g.run(ctx, op, func() error {
		servers = visibleServers(op.Who, g.view(op.Who).Servers())
		return nil
	})
	return servers, err
}

// GetServer describes one server, less what the caller may not see. Only admins get its stderr.
func (g *Gateway) GetServer(ctx context.Context, req Request, name string) (visible pool.ServerDetail, err error) {
	op := &operation{Request: req, name: "get_server", needs: needsSight, servers: []string{name}}
	err = g.run(ctx, op, func() error {
		detail, err := g.view(op.Who).Server(name)
		if err != nil {
			return err
		}
		visible.Status, visible.StateChanges = detail.Status, detail.StateChanges
		visible.Tools = callableTools(op.Who, name, detail.Tools)
		for i := range detail.RecentEvents {
			if event := visibleEvent(op.Who, &detail.RecentEvents[i]); event != nil {
				visible.RecentEvents = append(visible.RecentEvents, *event)
			}
		}
		if op.Who.IsAdmin() {
			visible.StderrTail = detail.StderrTail
		}
		return nil
	})
	return visible, err
}

func visibleServers(who access.Principal, servers []pool.Status) []pool.Status {
	if who.Unrestricted() {
		return servers
	}
	var visible []pool.Status
	for _, server := range servers {
		if seesWith(who, server.Name, server.Tools) {
			server.Tools = callableTools(who, server.Name, server.Tools)
			visible = append(visible, server)
		}
	}
	return visible
}

// visibleEvent leaves out the tools that the caller may not call. It returns nil
// if the event is only about those.
func visibleEvent(who access.Principal, event *pool.Event) *pool.Event {
	if event.Catalog == nil || who.HasAllOf(event.Server) {
		return event
	}
	change := &pool.CatalogChange{
		Added:      callableNames(who, event.Server, event.Catalog.Added),
		Removed:    callableNames(who, event.Server, event.Catalog.Removed),
		Changed:    callableNames(who, event.Server, event.Catalog.Changed),
		Incomplete: event.Catalog.Incomplete,
	}
	if len(change.Added)+len(change.Removed)+len(change.Changed) == 0 && !change.Incomplete {
		return nil
	}
	visible := *event
	visible.Catalog = change
	visible.Cause = "The server's tools changed." // The pool's sentence is about all of them.
	return &visible
}
