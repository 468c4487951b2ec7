package store

import (
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/valkey-io/valkey-go"

	"github.com/toolpool/toolpool/internal/pause"
)

var errLeaseLost = errors.New("the record has another owner")

// sharedLease is a claim that succeeded. One goroutine renews it and then writes
// how it ended, so that its writes keep their order.
type sharedLease struct {
	*claim
	local   *memoryLease
	ended   chan struct{}
	ending  func() error  // set before ended is closed
	written chan struct{} // closed after the first attempt at ending
}

func newSharedLease(c *claim, local *memoryLease) *sharedLease {
	l := &sharedLease{claim: c, local: local, ended: make(chan struct{}), written: make(chan struct{})}
	go l.keep()
	return l
}

func (l *sharedLease) Finish(outcome Outcome) {
	l.local.Finish(outcome)
	// From here on only the local table holds the body, within its budget.
	keys, entry := l.local.keys, l.local.entry
	l.local = nil
	l.end(func() error { return l.save(keys, entry) })
}

func (l *sharedLease) Release() {
	// The store comes first, or a local repeat would find the key still taken.
	l.end(l.release)
	l.local.Release()
}

// end waits for a healthy store, so that a caller who has its answer can count
// on every replica to know it.
func (l *sharedLease) end(ending func() error) {
	l.ending = ending
	close(l.ended)
	pause.For(l.written, l.store.timing.timeout)
}

func (l *sharedLease) keep() {
	defer l.store.endTask()
	tried := sync.OnceFunc(func() { close(l.written) })
	defer tried()
	l.store.renewUntil(l.ended, func() error { return l.write() })
	if isClosed(l.ended) {
		l.persist(l.ending, tried)
	}
}

// save moves an outcome from the local table to the store.
func (l *sharedLease) save(keys *keyTable, entry *entry[record]) error {
	outcome, live := keys.peek(entry)
	if !live {
		return nil // its TTL has passed
	}
	switch err := l.writeOutcome(outcome); {
	case errors.Is(err, errLeaseLost):
		l.store.logger.Warn("the store lost the record of a running call, and its key was claimed again")
	case err != nil:
		return err
	default:
		keys.forget(entry)
	}
	return nil
}

// writeOutcome sends the last chunk together with the fields that end the call.
func (l *sharedLease) writeOutcome(outcome Outcome) error {
	var fields []string
	chunks := 0
	for chunk := range slices.Chunk(outcome.Body, chunkBytes) {
		if chunks > 0 {
			if err := l.write(fields...); err != nil {
				return err
			}
		}
		fields = []string{chunkField(l.owner, chunks), valkey.BinaryString(chunk)}
		chunks++
	}
	dropped := "0"
	if outcome.BodyDropped {
		dropped = "1"
	}
	return l.write(append(fields, "state", "done", "head", valkey.BinaryString(outcome.Head),
		"chunks", strconv.Itoa(chunks), "dropped", dropped)...)
}

// write renews the lease and sets the given fields of the record.
func (l *sharedLease) write(fields ...string) error {
	reply, err := l.run(writeScript, fields...)
	if string(optional(reply)) == "lost" {
		return errLeaseLost
	}
	return err
}
