package pool

import (
	"slices"
	"time"

	"github.com/toolpool/toolpool/classify"
)

// maxLoggedAttempts is how many of a call's attempts are kept: the latest.
const maxLoggedAttempts = 16

// Attempt is one sending of a call. A call keeps its attempts only once one has failed.
type Attempt struct {
	// Started, Ended and Generation may be zero if another process made the attempt.
	Started    time.Time `json:"started,omitzero"`
	Ended      time.Time `json:"ended,omitzero"`
	Generation uint64    `json:"generation,omitempty"`
	// Endpoint is set if the server has several.
	Endpoint string `json:"endpoint,omitempty"`
	// Reason is empty if the tool answered.
	Reason    classify.Reason    `json:"reason,omitempty"`
	Execution classify.Execution `json:"execution"`
}

// AttemptLog returns the call's attempts, oldest first, or nil if none has failed or the
// outcome is a replay. It must not be changed.
func (i CallInfo) AttemptLog() []Attempt {
	if i.log == nil {
		return nil
	}
	return *i.log
}

// withAttempt leaves log as it is, because readers may hold it.
func withAttempt(log []Attempt, entry Attempt, failure *Failure) []Attempt {
	if entry.Execution = classify.Answered; failure != nil {
		entry.Reason, entry.Execution = failure.Reason, failure.Execution
	}
	return append(slices.Clone(log[max(len(log)+1-maxLoggedAttempts, 0):]), entry)
}

// logAttempt notes how a turn of the call loop ended, if it sent anything.
func (c *call) logAttempt(end *outcome) {
	log := c.info.AttemptLog()
	if c.owner != nil { // A started call takes the loop anew after each wait.
		log = c.owner.record.read().Log
	}
	if end.session == nil || end.failure == nil && log == nil {
		return
	}
	entry := Attempt{Started: c.retries.lastSent, Ended: time.Now(), Generation: end.session.Generation, Endpoint: end.session.Backend.Label()}
	// A request that continues a call belongs to the attempt that was paused.
	if last := len(log) - 1; last >= 0 && log[last].Reason == "" {
		log, entry.Started = log[:last], log[last].Started
	}
	c.setLog(withAttempt(log, entry, end.failure))
}

// logTurnedAway corrects the latest attempt, once it is proved not to have started the tool.
func (c *call) logTurnedAway() {
	if log := slices.Clone(c.info.AttemptLog()); len(log) > 0 {
		log[len(log)-1].Execution = classify.NotStarted
		c.setLog(log)
	}
}

func (c *call) setLog(log []Attempt) {
	if c.info.log = &log; c.owner != nil {
		c.owner.record.setLog(log)
	}
}

// logUnseenAttempt accounts for a started call's latest attempt if that did not end in
// the call loop, as when an earlier process made it.
func (s *startedCall) logUnseenAttempt(failure *Failure) {
	n := s.record.read()
	if failure == nil && n.Log == nil || len(n.Log) >= min(n.Attempts, maxLoggedAttempts) {
		return
	}
	var entry Attempt
	if n.Attempts == 1 {
		entry.Started = fromMillis(n.Started)
	}
	s.record.setLog(withAttempt(n.Log, entry, failure))
}

// setLog changes the note in memory. The store gets it with the next save, or the ending.
func (r *record) setLog(log []Attempt) {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.note.Log = log
}
