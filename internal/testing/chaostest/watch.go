package chaostest

import (
	"errors"
	"fmt"
	"maps"
)

// Subject is something that has a state: a server, its breaker or a session.
type Subject struct {
	Server string
	// Part is "server", "breaker", "catalog", a session's generation or an endpoint's name.
	Part string
}

// State is what a watcher knows.
type State map[Subject]string

// Set leaves out what a snapshot need not list.
func (s State) Set(subject Subject, state string) {
	s[subject] = state
	if state == "" || state == "CLOSED" {
		delete(s, subject)
	}
	if state == "STOPPED" {
		maps.DeleteFunc(s, func(other Subject, _ string) bool { return other.Server == subject.Server })
	}
}

// Event is one change.
type Event struct {
	Sequence uint64
	Subject
	State string
}

// Update is a snapshot if that is set, and otherwise an event.
type Update struct {
	Event
	Snapshot    State
	HistoryLost bool
}

// Watch is all that one watcher got, over all of its resumptions, up to the
// end of the pool.
type Watch struct {
	// Only names the one server that it asked for, if it did.
	Only    string
	Updates []Update
	// Partial is set if some events are for others, so that the numbers may have gaps.
	Partial bool
}

// CheckWatches returns the promises about events that watchers saw broken. The
// first must have opened before the others, seen every server and kept up.
func CheckWatches(watches []Watch) (violations []Violation) {
	for i, watch := range watches {
		if err := watch.check(watches[0].Updates, watches[0].Partial); err != nil {
			violations = append(violations, Violation{BrokenWatch, fmt.Sprintf("watcher %d: %v", i, err)})
		}
	}
	return violations
}

// check walks along the full history, and requires of the watcher each event in
// turn, unless it was told of a gap.
func (w Watch) check(full []Update, partial bool) error {
	if len(full) == 0 || len(w.Updates) == 0 || full[0].Snapshot == nil || w.Updates[0].Snapshot == nil {
		return errors.New("no opening snapshot")
	}
	state := maps.Clone(full[0].Snapshot)
	maps.DeleteFunc(state, func(subject Subject, _ string) bool { return !w.wants(subject) })
	var due []Event
	for i, update := range full[1:] {
		if update.Snapshot != nil || update.Sequence <= full[i].Sequence || i > 0 && !partial && update.Sequence != full[i].Sequence+1 {
			return fmt.Errorf("the full history has a gap after event %d", full[i].Sequence)
		}
		if w.wants(update.Subject) {
			due = append(due, update.Event)
		}
	}
	pass := func() {
		state.Set(due[0].Subject, due[0].State)
		due = due[1:]
	}

	for i, update := range w.Updates {
		switch rest := w.Updates[i+1:]; {
		case update.Snapshot == nil:
			if len(due) == 0 || due[0] != update.Event {
				return fmt.Errorf("got %+v, and due was %+v", update.Event, due[:min(len(due), 1)])
			}
			pass()
		case i > 0 && !update.HistoryLost:
			return fmt.Errorf("update %d is a snapshot that tells of no gap", i)
		case len(rest) == 0 || rest[0].Snapshot == nil: // The next event shows where the snapshot stands.
			for len(due) > 0 && (len(rest) == 0 || rest[0].Event != due[0]) {
				pass()
			}
			if !maps.Equal(state, update.Snapshot) {
				return fmt.Errorf("a snapshot shows %v, and the events before it %v", update.Snapshot, state)
			}
		}
	}
	if len(due) > 0 {
		return fmt.Errorf("never got %+v", due[0])
	}
	return nil
}

func (w Watch) wants(subject Subject) bool { return w.Only == "" || w.Only == subject.Server }
