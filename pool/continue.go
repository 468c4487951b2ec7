package pool

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/rawjson"
	"github.com/toolpool/toolpool/internal/upstream"
)

// maxContinuations bounds how often in a row a call is continued without its
// caller. The delays between grow by continuationDelay.
const maxContinuations, continuationDelay = 16, 25 * time.Millisecond

// run sends a call until it has a result, or a question for its caller. On
// 2026-07-28 a server may end a request early, to have it sent again with its state.
func (c *call) run(ctx context.Context) ending {
	for continued := 0; ; continued++ {
		end := c.send(ctx)
		if end.failure != nil {
			if end.failure.Info = c.info; continued > 0 && end.failure.Execution == classify.NotStarted {
				end.failure.Execution = classify.MayHaveRun
				end.failure.Message += " The request had begun, and could not be continued."
			}
			return ending{failure: end.failure}
		}
		if !end.reply.InputRequired {
			return ending{result: &Result{JSON: end.reply.Result, Info: c.info}}
		}
		c.started, c.inherited, ctx = true, nil, c.onceSent(ctx)
		p := readPause(end.reply.Result, end.session.Dialer.Roots())
		switch p.Origin = originOf(end.session); {
		case len(p.Requests) > 0 && c.AcceptInput:
			return c.storePause(ctx, p, rand.Text())
		case len(p.Requests) > 0:
			return ending{failure: c.inputNotAccepted()}
		case p.State+p.Answered == "" || continued == maxContinuations:
			failure := unfinished(classify.BadResponse, "Server %q answered input_required without a question, and no result after %d continuations.", c.Server, continued)
			failure.Info = c.info
			return ending{failure: failure}
		default:
			await(ctx, nil, time.Now().Add(time.Duration(continued)*continuationDelay))
			c.continueWith(p, nil)
			c.info.Attempts-- // The next request is no retry.
		}
	}
}

// readPause reads an input_required result. roots, if set, answers roots/list.
func readPause(result []byte, roots string) *pause {
	p := &pause{State: compact(rawjson.Field(result, "requestState"))}
	if p.State == "null" {
		p.State = ""
	}
	cursor := rawjson.New(rawjson.Field(result, "inputRequests"))
	for id := range cursor.Members() {
		request := cursor.Raw()
		if method, _ := rawjson.Text(rawjson.Field(request, "method")); method == upstream.MethodRoots && roots != "" {
			p.Answered = string(upstream.AppendMember([]byte(p.Answered), string(id))) + roots
		} else {
			p.Requests = append(p.Requests, newInputRequest(string(id), method, rawjson.Field(request, "params")))
		}
	}
	return p
}

// continueWith makes the request the one that follows a pause.
func (c *call) continueWith(p *pause, responses []string) {
	members := []byte(p.Answered)
	for i, request := range p.Requests {
		members = append(upstream.AppendMember(members, request.ID), responses[i]...)
	}
	c.request.Params, c.route.pausedAt = c.params, origin{}
	if len(members) > 0 {
		c.request.Params = appendMembers(c.request.Params, "inputResponses", members)
	}
	if p.State != "" {
		c.request.Params = append(upstream.AppendMember(c.request.Params, "requestState"), p.State...)
		c.route.pausedAt = p.Origin
	}
}
