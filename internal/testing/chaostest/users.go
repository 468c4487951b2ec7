package chaostest

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolpool/toolpool/internal/testing/mcptest"
)

// Leak is something of one user's that has reached another. Whatever is a user's own has
// their mark in it: their tokens, answers, logs and questions, and a tool that only they list.
const Leak Kind = "leaks between users"

// Mark returns "" for no user.
func Mark(user string) string {
	if user == "" {
		return ""
	}
	return "@" + user + "@"
}

var marks = regexp.MustCompile(`@(\w+)@`)

// Token returns one of a user's tokens.
func Token(user string, serial int) string { return "token-" + Mark(user) + strconv.Itoa(serial) }

// Sighting is something that a user got, or that a server got for them. Without a user, it
// is something that an operator got.
type Sighting struct {
	// What is "credential", "result", "log", "question", "event" or "listing".
	User, What, Text string
}

// Saw records a sighting.
func (rec *Recorder) Saw(user, what, text string) {
	if marks.MatchString(text) {
		rec.mu.Lock()
		defer rec.mu.Unlock()
		rec.sightings = append(rec.sightings, Sighting{user, what, text})
	}
}

// Sightings returns those with any user's mark.
func (rec *Recorder) Sightings() []Sighting {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	return slices.Clone(rec.sightings)
}

// CheckUsers returns the sightings of what is another user's, and those of a token by anyone but a server.
func CheckUsers(sightings []Sighting) (violations []Violation) {
	for _, s := range sightings {
		foreign := slices.ContainsFunc(marks.FindAllString(s.Text, -1), func(mark string) bool { return mark != Mark(s.User) })
		if foreign || s.What != "credential" && strings.Contains(s.Text, "token-@") {
			violations = append(violations, Violation{Leak, fmt.Sprintf("%+v", s)})
		}
	}
	return violations
}

// asUser makes a call a user's. All users number their keys alike and send the same
// arguments, so a key that was not their own would replay another's result.
func (op *Operation) asUser(call *Call, id, index int) {
	call.User, call.Credential = op.User, Token(op.User, id/4)
	if op.Revoked {
		call.Credential += "-revoked"
	}
	call.Arguments, call.Meta = "{}", fmt.Sprintf(`{"operation":%d,"request":%d}`, id, index)
	if op.Repeats > 0 {
		call.IdempotencyKey = "of a user " + strconv.Itoa(op.ofUser)
	}
}

func bearer(r *mcptest.Request) string {
	if r.HTTP == nil {
		return ""
	}
	return r.HTTP.Header.Get("Authorization")
}

// ownTool is listed only to the holder of a token. It also notes whose session that is on.
func (s *Server) ownTool(r *mcptest.Request) string {
	mark := marks.FindString(bearer(r))
	if mark == "" {
		return ""
	}
	s.noteToken(r)
	return `{"name":"` + mark + `"}`
}

// noteToken takes a session to be the user's whose token it first had.
func (s *Server) noteToken(r *mcptest.Request) {
	if mark := marks.FindStringSubmatch(bearer(r)); mark != nil && r.Session != "" {
		owner, _ := s.owners.LoadOrStore(r.Session, mark[1])
		s.recorder.Saw(owner.(string), "credential", bearer(r))
	}
}

// refusesToken quotes a revoked one, as some servers do.
func (s *Server) refusesToken(r *mcptest.Request) bool {
	s.noteToken(r)
	revoked := strings.HasSuffix(bearer(r), "-revoked")
	if revoked {
		r.Status(http.StatusUnauthorized, invalidRequest("null", "No such token: "+bearer(r)))
	}
	return revoked
}

// talk sends the log and asks the question of a user's run. It reports whether the run is paused.
func (s *Server) talk(r *mcptest.Request, j *job) (paused bool) {
	if j.Logs {
		r.Notify("notifications/message", `{"level":"info","data":"`+Mark(j.User)+`"}`)
	}
	question := `{"message":"` + Mark(j.User) + `"}`
	if j.Asks && s.opts.Stateless {
		state := strconv.Quote(j.answer)
		s.paused.Store(state, j)
		r.Result(`{"resultType":"input_required","requestState":` + state + `,"inputRequests":{"q":{"method":"elicitation/create","params":` + question + `}}}`)
		return true
	} else if j.Asks {
		response, _ := r.Ask("elicitation/create", question)
		s.recorder.Saw(j.User, "question", string(response))
	}
	return false
}
