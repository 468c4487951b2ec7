package pool

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/upstream"
)

// This file lets the task of a started call outlive the process that created it.

// maxFreeTasks bounds the tasks of a server whose started calls have given their turn
// to the next, so that a long backlog does not become as many tasks to poll.
const maxFreeTasks = 1024

// taskRef is what a successor needs to pick a task up. It is part of a [note].
type taskRef struct {
	ID        string `json:"id"`
	CreatedAt string `json:"created_at,omitempty"`
	// Endpoint is the label of the one that has the task, if the server has several.
	Endpoint       string `json:"endpoint,omitempty"`
	EndpointDigest string `json:"endpoint_digest,omitempty"`
	// Session is nil if the task's session ends with its process.
	Session *upstream.SessionRef `json:"session,omitempty"`
}

// useTasks has a started call run as a task wherever its server offers one.
func (c *call) useTasks() {
	p := c.server.pool
	c.request.PrefersTask, c.request.Durable = true, p.calls.StoreIsDurable()
	c.request.TaskTTL = max(c.request.TaskTTL, time.Duration(p.calls.callTTL.Load()))
}

// watchAsStarted does what a started call's task needs beyond any other. interrupt ends
// the following. The function that it returns must be called after that.
func (t *task) watchAsStarted(interrupt func()) (stop func()) {
	c, p := t.call, t.call.server.pool
	if c.server.root.startedTasks.Add(1) <= maxFreeTasks {
		p.calls.started.yield(c.owner)
	}
	t.save()
	unwatch := func() bool { return false }
	if c.request.Durable && c.config.Command == "" && (t.hold.Session == nil || t.hold.Session.Conn.Ref() != nil) {
		unwatch = context.AfterFunc(p.open, interrupt)
	}
	return func() {
		unwatch()
		c.server.root.startedTasks.Add(-1)
	}
}

// save keeps the note's reference current. If the store fails, the next poll tries again.
func (t *task) save() {
	s := t.call.owner
	if s == nil || t.followed == nil {
		return
	}
	ref := &taskRef{ID: t.state.ID, CreatedAt: t.state.CreatedAt, Endpoint: t.endpoint, EndpointDigest: t.digest, Session: t.hold.Session.Conn.Ref()}
	if !reflect.DeepEqual(ref, s.record.read().Task) {
		_ = s.record.save(func(n *note) { n.Task = ref })
	}
}

// isSuccessors reports whether the task is now for another process to follow.
// interrupted is set if this one cannot go on with it.
func (t *task) isSuccessors(interrupted bool) bool {
	c := t.call
	if c.request.Durable && interrupted && c.server.pool.draining() && c.owner.life.Err() == nil {
		t.save()
		c.owner.handedOver.Store(true)
	}
	return c.owner != nil && (c.owner.handedOver.Load() || c.owner.record.lost.Load())
}

// pickUp goes on with the task of an adopted call. If the server has forgotten it, the
// call is like any other that was sent.
func (s *startedCall) pickUp(n *note) ending {
	for {
		end := s.try(nil, nil, n)
		switch failure := end.failure; {
		case failure == nil:
			return end
		case failure.Reason == classify.ShuttingDown, s.record.lost.Load():
			return toSuccessor
		case failure.Reason == classify.ConnectionLost && n.Repeatable && !n.Asked && !n.Private:
			return s.send(nil, failure)
		case failure.Reason != classify.StoreUnavailable && failure.Reason != classify.Overloaded || s.life.Err() != nil:
			return end
		}
		await(s.life, s.record.pool.open.Done(), time.Now().Add(retryDelay))
	}
}

func (c *call) followAdopted(ctx context.Context) ending {
	n := c.adopted
	t := &task{call: c, state: upstream.TaskState{ID: n.Task.ID, CreatedAt: n.Task.CreatedAt}, showsOldQuestions: n.State == CallInputRequired}
	t.endpoint, t.digest = n.Task.Endpoint, n.Task.EndpointDigest
	c.info.Endpoint = t.endpoint
	if e := t.findEndpoint(ctx); e != nil && n.Task.Session != nil {
		c.server.withLock(func() { t.hold = e.backend.ResumeLocked(n.Task.Session) })
	}
	if t.hold.Session != nil {
		conn := t.hold.Session.Conn
		t.followed, t.unconfirmed = conn.Follow(&c.request, t.state), n.Task.Session.ID == ""
		for i, id := range n.QuestionIDs[:min(len(n.QuestionIDs), len(n.Questions))] {
			t.inherited = append(t.inherited, conn.Reopen(id, n.Questions[i].Method, []byte(n.Questions[i].Params)))
		}
	}
	end := t.follow(c.onceSent(ctx))
	if end.failure != nil {
		end.failure.Info = c.info
		return ending{failure: end.failure}
	}
	return ending{result: &Result{JSON: end.reply.Result, Info: c.info}}
}

// reviewQuestions deals with those that were open when the call was adopted, once the
// task's state is known. A task of the extension repeats its own.
func (t *task) reviewQuestions(extension bool) {
	if !t.showsOldQuestions {
		return
	}
	if asking := t.state.Status == upstream.TaskInputRequired; !asking || !extension && len(t.inherited) == 0 {
		_ = t.call.owner.record.save((*note).closeQuestions) // The next save makes up for a failure.
	} else if !extension {
		t.call.request.Listener.Ask(t.inherited...)
	}
	t.showsOldQuestions, t.inherited = false, nil
}

// inheritPauseLocked gives a job's first pause the token and the ids that its questions had
// in an earlier process, so that responses to those still count. It returns "" if the
// questions are new.
func (j *job) inheritPauseLocked(p *pause) (token string) {
	same := func(a, b InputRequest) bool { return a.Method == b.Method && a.Params == b.Params }
	n := j.call.adopted
	if n == nil || j.asked != len(p.Requests) || !slices.EqualFunc(n.Questions, p.Requests, same) {
		return ""
	}
	last, _ := strconv.Atoi(n.Questions[len(n.Questions)-1].ID)
	p.Requests, j.asked = n.Questions, max(last, j.asked)
	return n.Token
}

// questionIDs returns the JSON-RPC ids of the open questions, if they have any. A server
// of 2025-11-25 asks only once, so a successor has to answer the same request.
func (j *job) questionIDs() (ids []string) {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.pause != nil {
		for _, question := range j.pause.questions {
			if id := question.ID(); id != "" {
				ids = append(ids, id)
			}
		}
	}
	return ids
}
