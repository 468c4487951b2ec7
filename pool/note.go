package pool

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/toolpool/toolpool/classify"
	"github.com/toolpool/toolpool/internal/clip"
	"github.com/toolpool/toolpool/internal/rawjson"
)

const (
	// callFormat is the version of [note] and [payload]. Within one, fields may only be added.
	callFormat = 1
	// maxProgressMessage bounds the text of the progress that is kept with a call.
	maxProgressMessage = 256
	methodProgress     = "notifications/progress"
)

// note is what the store keeps about a call, beside its outcome.
type note struct {
	Format int       `json:"v"`
	ID     string    `json:"id"`
	Caller string    `json:"caller,omitempty"`
	Realm  string    `json:"realm,omitempty"`
	User   string    `json:"user,omitempty"`
	Server string    `json:"server"`
	Tool   string    `json:"tool"`
	State  CallState `json:"state"`
	// Times are Unix milliseconds. Expires is set only for a started call.
	Created int64 `json:"created"`
	Started int64 `json:"started,omitempty"`
	Ended   int64 `json:"ended,omitempty"`
	Expires int64 `json:"expires,omitempty"`

	Attempts       int    `json:"attempts,omitempty"`
	RequestBytes   int    `json:"request_bytes,omitempty"`
	MaxResultBytes int    `json:"max_result_bytes,omitempty"`
	Progress       string `json:"progress,omitempty"`
	// Log is empty unless an attempt has failed.
	Log []Attempt `json:"log,omitempty"`

	// Token continues the call while it has open questions. A started call keeps its
	// Questions here. Any other has them as its outcome, and goes on in the record Next.
	Token     string         `json:"token,omitempty"`
	Questions []InputRequest `json:"questions,omitempty"`
	Next      string         `json:"next,omitempty"`
	// RequestState, Answered and PausedAt are the rest of a started call's [pause].
	RequestState string `json:"request_state,omitempty"`
	Answered     string `json:"answered,omitempty"`
	PausedAt     origin `json:"paused_at,omitzero"`

	// The rest tells whoever adopts a started call what may be done with it. Sent is
	// set while it may have run, and Repeatable if its tool was safe to repeat each time.
	Sent       bool `json:"sent,omitempty"`
	Repeatable bool `json:"repeatable,omitempty"`
	Asked      bool `json:"asked,omitempty"`
	Private    bool `json:"private,omitempty"`
	// Refused is set if the call is to end for this reason, and must never be sent.
	Refused classify.Reason `json:"refused,omitempty"`
	// Task is set once the server has accepted the latest attempt as a task. QuestionIDs
	// are the JSON-RPC ids of Questions, if those are requests from the server.
	Task        *taskRef `json:"task,omitempty"`
	QuestionIDs []string `json:"question_ids,omitempty"`
	// Approval is set once the call needs one. Attached is set if CallTool made it without a
	// key, so that only its first holder may send it.
	Approval approval `json:"approval,omitzero"`
	Attached bool     `json:"attached,omitempty"`
}

// payload is the rest of a started call's request.
type payload struct {
	Format     int    `json:"v"`
	Arguments  string `json:"arguments,omitempty"`
	Meta       string `json:"meta,omitempty"`
	SessionKey string `json:"session_key,omitempty"`
	// These say which questions the caller takes, if it came by CallTool.
	NoInput      bool     `json:"no_input,omitempty"`
	CannotAnswer []string `json:"cannot_answer,omitempty"`
}

// signal is a message to whichever replica holds a call.
type signal struct {
	Cancel bool `json:"cancel,omitempty"`
	// Keep says that StartCall has returned this call, so its ending must be stored.
	Keep bool `json:"keep,omitempty"`
	// Responses answer the questions of the pause with this Token.
	Token     string            `json:"token,omitempty"`
	Responses map[string]string `json:"responses,omitempty"`
	Decision  *decision         `json:"decision,omitempty"`
}

func newNote(c *call, state CallState) note {
	return note{
		Format: callFormat, ID: c.ID, Caller: c.Caller, Realm: c.User.Realm, User: c.User.Name, Server: c.Server, Tool: c.Tool,
		State: state, Created: time.Now().UnixMilli(), RequestBytes: len(c.Arguments), MaxResultBytes: c.MaxResultBytes,
	}
}

// encode takes one of the plain structs above, which always encode.
func encode(value any) []byte {
	encoded, _ := json.Marshal(value)
	return encoded
}

func decodeNote(data []byte) (n note, err error) {
	if err = json.Unmarshal(data, &n); err == nil && n.Format != callFormat {
		err = fmt.Errorf("it has format %d, and this release knows %d", n.Format, callFormat)
	}
	return n, err
}

func (n *note) user() User { return User{Realm: n.Realm, Name: n.User} }

func (n *note) scope() string { return n.user().Scope(n.Caller) }

func (n *note) isStarted() bool { return n.Expires != 0 }

func (n *note) closeQuestions() {
	n.State, n.Token, n.Questions, n.QuestionIDs, n.RequestState, n.Answered, n.PausedAt = CallRunning, "", nil, nil, "", "", origin{}
}

// end moves the note to the state that follows an ending.
func (n *note) end(end ending) {
	n.closeQuestions()
	n.Task, n.Ended = nil, time.Now().UnixMilli()
	if !n.isStarted() {
		n.Attempts, n.Log = end.info().Attempts, end.info().AttemptLog()
	}
	if n.State = end.state(); n.State == CallInputRequired {
		n.Token, n.Ended = end.result.InputRequired.Token, 0
	}
}

func (e ending) state() CallState {
	switch {
	case e.failure != nil && e.failure.Reason == classify.Cancelled:
		return CallCancelled
	case e.failure != nil:
		return CallFailed
	case e.result.InputRequired != nil:
		return CallInputRequired
	default:
		return CallCompleted
	}
}

func (e ending) info() *CallInfo {
	if e.failure != nil {
		return &e.failure.Info
	}
	return &e.result.Info
}

// status describes the call. end is the zero value until it has an outcome.
func (n *note) status(end ending) *CallStatus {
	status := &CallStatus{
		ID: n.ID, Caller: n.Caller, User: n.user(), Server: n.Server, Tool: n.Tool, State: n.State, Detached: n.isStarted(),
		Created: fromMillis(n.Created), Started: fromMillis(n.Started), Ended: fromMillis(n.Ended),
		Attempts: n.Attempts, RequestBytes: n.RequestBytes, Questions: n.Questions, Result: end.result, Failure: end.failure,
	}
	status.QuestionToken, status.AttemptLog, status.Approval = n.questionToken(), n.Log, n.approvalStatus()
	if n.Progress != "" {
		status.Progress = []byte(n.Progress)
	}
	if end.result != nil && end.result.InputRequired != nil {
		status.Questions, status.Result = end.result.InputRequired.Requests, nil
	}
	return status
}

// questionToken is a hash, because Token can hold a server's state and resumes the call.
func (n *note) questionToken() string {
	if n.Token == "" || !n.isStarted() {
		return ""
	}
	return storeKey(n.Token)
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

// briefProgress keeps the numbers of a progress notification and the start of its message.
func briefProgress(params []byte) string {
	var brief struct {
		Progress float64  `json:"progress"`
		Total    *float64 `json:"total,omitempty"`
		Message  string   `json:"message,omitempty"`
	}
	_ = json.Unmarshal(rawjson.Field(params, "progress"), &brief.Progress) // What is not a number is left out.
	_ = json.Unmarshal(rawjson.Field(params, "total"), &brief.Total)
	message, _ := rawjson.Text(rawjson.Field(params, "message"))
	brief.Message = clip.End(message, maxProgressMessage)
	return string(encode(brief))
}
