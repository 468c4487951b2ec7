package server

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/pool"
)

// query describes the answer to a request about resources or prompts: one list
// of items, and a few members beside it.
type query[Item, Response proto.Message] struct {
	// key names the list. item reads an element, and may decline it.
	key  string
	item func(*decoder) (Item, bool)
	// unknown, if set, wraps an answer that cannot be taken apart.
	unknown func(raw []byte) Item
	respond func([]Item, extras) Response
}

// extras are the members beside the list.
type extras struct{ nextCursor, description, meta string }

func (q query[Item, Response]) run(ctx context.Context, s *Server, server string, send func(pool.Query) (*pool.Result, error)) (resp Response, err error) {
	var result *pool.Result
	if s.metrics != nil {
		defer func(start time.Time) { s.metrics.record(server, start, result, false, err) }(time.Now())
	}
	s.logTarget(ctx, "server", server)
	if who := callerOf(ctx); !who.hasAllOf(server) {
		return resp, who.denied("the resources and prompts of server " + quote(server))
	}
	request := pool.Query{Server: server}
	if s.opts.TracerProvider != nil {
		request.Meta = traceRequest(ctx, server, "")
	}
	if result, err = send(request); err != nil {
		return resp, err
	}
	return q.convert(server, result)
}

func (q query[Item, Response]) convert(server string, result *pool.Result) (resp Response, err error) {
	limit := resultLimit(result)
	items, size, rest, ok := q.decode(result.JSON, limit)
	if !ok && q.unknown == nil {
		return resp, &pool.Failure{
			Reason:    classify.BadResponse,
			Execution: classify.MayHaveRun,
			Message:   fmt.Sprintf("Server %s answered with a malformed %q list.", quote(server), q.key),
			Info:      result.Info,
		}
	}
	if !ok {
		items = []Item{q.unknown(result.JSON)}
		size = fieldSize(items[0])
	}
	if size += proto.Size(q.respond(nil, rest)); size > limit {
		return resp, tooLarge(server, result, size, limit)
	}
	return q.respond(items, rest), nil
}

// decode measures all items, but holds none beyond limit.
func (q query[Item, Response]) decode(answer []byte, limit int) (items []Item, size int, rest extras, ok bool) {
	d := newDecoder(answer)
	for name := range d.Members() {
		switch string(name) {
		case q.key:
			if d.Peek() == '[' {
				items, size = q.decodeItems(&d, limit)
			} else if !absent(d.Raw()) {
				return nil, 0, rest, false
			}
		case "nextCursor":
			rest.nextCursor = d.text(d.Raw())
		case "description":
			rest.description = d.text(d.Raw())
		case "_meta":
			rest.meta = optionalJSON(d.Raw())
		}
	}
	return items, size, rest, d.OK()
}

func (q query[Item, Response]) decodeItems(d *decoder, limit int) (items []Item, size int) {
	for range d.Elements() {
		if item, ok := q.item(d); ok {
			if size += fieldSize(item); size <= limit {
				items = append(items, item)
			}
		}
	}
	return items, size
}
