package upstream

import "time"

// On stdio, on SSE and on a session's own stream, a log or a question does not say
// which call it is about. This file decides who may see it.

// attributionWindow is how long after a call has ended, or was abandoned, such a
// message may still be about it.
const attributionWindow = 10 * time.Second

// recentCalls remembers enough of a session's ended calls to tell whose they were.
type recentCalls struct {
	// caller made the latest call, which ended at last. No call of anyone else
	// ended after others.
	caller       string
	last, others time.Time
	// abandoned is when a call was last left without an answer.
	abandoned time.Time
}

func (r *recentCalls) add(caller string, ended time.Time, answered bool) {
	if caller != r.caller {
		r.caller, r.others = caller, r.last
	}
	r.last = ended
	if !answered {
		r.abandoned = ended
	}
}

// allOf reports whether no other caller had a call within the window.
func (r *recentCalls) allOf(caller string) bool {
	if caller == r.caller {
		return time.Since(r.others) >= attributionWindow
	}
	return time.Since(r.last) >= attributionWindow
}

// sessionCallers remembers whether a session has ever had more than one caller.
type sessionCallers struct {
	first   *string
	several bool
}

func (c *sessionCallers) add(x *exchange) {
	switch {
	case x.Method == methodSubscribe: // It has a URI that any caller may have given.
		c.several = true
	case x.Listener == nil: // It is toolpool's own request.
	case c.first == nil:
		c.first = new(x.Caller)
	case *c.first != x.Caller:
		c.several = true
	}
}

// onlyThatOf reports whether the session has had no caller but that of x. toolpool's own
// requests have none, and every caller can see how they failed.
func (c *sessionCallers) onlyThatOf(x *exchange) bool {
	return !c.several && (c.first == nil || x.Listener != nil)
}

// candidates are the running calls that an untagged message may be about.
type candidates struct {
	running []*exchange
	// oneCaller is set if these and the recent calls are all one caller's.
	oneCaller bool
	// abandoned is set if a recent call may still be running on the server.
	abandoned bool
}

func (s *Session) candidates(origin *exchange) candidates {
	if origin != nil && origin.Listener != nil {
		return candidates{running: []*exchange{origin}, oneCaller: true}
	} else if origin != nil {
		return candidates{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := candidates{oneCaller: true, abandoned: time.Since(s.recent.abandoned) < attributionWindow}
	for _, x := range s.pending {
		if x.Listener != nil && s.tasks.byToken[x.id] == nil {
			c.running = append(c.running, x)
		}
	}
	for _, t := range s.tasks.byToken {
		c.running = append(c.running, t.call)
	}
	for _, x := range c.running {
		c.oneCaller = c.oneCaller && x.Caller == c.running[0].Caller
	}
	c.oneCaller = c.oneCaller && len(c.running) > 0 && s.recent.allOf(c.running[0].Caller)
	return c
}

// placeLog returns the call that gets a log message, or nil.
func (s *Session) placeLog(origin *exchange) *exchange {
	if c := s.candidates(origin); c.oneCaller && len(c.running) == 1 {
		return c.running[0]
	}
	return nil
}

// certain reports whether the message can only be about the one running call.
func (c *candidates) certain() bool { return c.oneCaller && len(c.running) == 1 && !c.abandoned }

// placeQuestion returns the call that gets a question, or else why none does.
func (c *candidates) placeQuestion() (asked *exchange, obstacle string) {
	switch {
	case c.certain():
		return c.running[0], ""
	case len(c.running) == 0:
		return nil, "no call was running"
	case !c.oneCaller:
		return nil, "the session had calls of several callers within " + attributionWindow.String()
	}
	for _, x := range c.running {
		if x.AcceptsInput && asked != nil {
			return nil, "several running calls had accept_input"
		} else if x.AcceptsInput {
			asked = x
		}
	}
	if asked == nil {
		return nil, "no running call had accept_input"
	}
	return asked, ""
}

// UsedByOthers reports whether another caller's recent call would keep an untagged
// question from reaching this caller.
func (s *Session) UsedByOthers(caller string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.recent.allOf(caller)
}
