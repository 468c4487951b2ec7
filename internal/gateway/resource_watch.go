package gateway

import (
	"context"
	"errors"
	"time"

	"github.com/toolpool/toolpool/pool"
)

// ResourceWatch names what to watch of one server.
type ResourceWatch struct {
	Server string
	// URIs may be empty, for the changes of the server's lists alone.
	URIs []string
	// Heartbeat is the time between two heartbeats. It must be positive.
	Heartbeat time.Duration
}

// ResourceMessage is the start of a watch, a change, or with neither a heartbeat.
type ResourceMessage struct {
	// Started is set in the first message, once the server has agreed to report updates.
	Started bool
	Change  *pool.ResourceChange
}

// WatchResources sends the changes of a server's resources and lists, until it fails.
// Besides a [*pool.Failure], it returns the error of ctx or of send.
func (g *Gateway) WatchResources(ctx context.Context, req Request, query ResourceWatch, send func(ResourceMessage) error) error {
	op := &operation{Request: req, name: "watch_resources", needs: needsWholeServer, server: query.Server}
	return g.runWatch(ctx, op, func(ctx context.Context) error {
		leave, err := g.enterWatch(ctx, op.Who)
		if err != nil {
			return err
		}
		defer leave()
		watcher, err := g.view(op.Who).WatchResources(ctx, query.Server, query.URIs)
		if err != nil {
			return err
		}
		defer watcher.Close()
		for err = send(ResourceMessage{Started: true}); err == nil; {
			err = g.sendNextChange(ctx, op, watcher, query.Heartbeat, send)
		}
		return err
	})
}

// sendNextChange sends a heartbeat if nothing changes. It returns without a message
// when the callers are replaced, and fails if this one has lost the server.
func (g *Gateway) sendNextChange(ctx context.Context, op *operation, watcher *pool.ResourceWatcher, heartbeat time.Duration, send func(ResourceMessage) error) error {
	callers := g.callers.Load()
	if err := g.checkAgain(op); err != nil {
		return err
	}
	period, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	defer context.AfterFunc(callers.inUse, cancel)()
	change, err := watcher.Next(period)
	if refused := g.checkAgain(op); refused != nil {
		return refused
	}
	switch _, failed := errors.AsType[*pool.Failure](err); {
	case ctx.Err() != nil:
		return ctx.Err()
	case failed:
		return err
	case change.Kind == pool.ToolListAnnounced:
		return nil
	case err == nil:
		return send(ResourceMessage{Change: &change})
	case errors.Is(err, context.DeadlineExceeded):
		return send(ResourceMessage{})
	default:
		return nil
	}
}

// checkAgain checks an open operation against the callers as they are now.
func (g *Gateway) checkAgain(op *operation) (err error) {
	if op.Who, err = g.callers.Load().reauthenticate(op.Who); err != nil {
		return err
	}
	return g.checkGrants(op)
}
