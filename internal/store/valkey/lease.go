package valkey

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/valkey-io/valkey-go"

	"github.com/toolpool/toolpool/internal/pause"

	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/memory"
)

// smallBodyBytes is the size up to which a body is written even to a full store.
const smallBodyBytes = 1 << 10

var errLeaseLost = errors.New("the record has another owner")

// lease is a claim that succeeded. One goroutine renews it and then writes
// how it ended, so that its writes keep their order.
type lease struct {
	*claim
	local   *memory.Lease
	ended   chan struct{}
	ending  func() error  // It is set before ended is closed.
	written chan struct{} // It is closed after the first attempt at ending.
}

func newLease(c *claim, local *memory.Lease) *lease {
	l := &lease{claim: c, local: local, ended: make(chan struct{}), written: make(chan struct{})}
	go l.keep(c.store.known.lease(c.known))
	return l
}

func (l *lease) Finish(outcome store.Outcome) {
	l.local.Finish(outcome)
	entry, unwritten := l.local.Entry, &outcome
	l.local = nil
	l.end(func() error {
		// After the first attempt only the local store holds the body, within its limit.
		defer func() { unwritten = nil }()
		return l.save(entry, cmp.Or(unwritten, entry.Outcome()))
	})
}

func (l *lease) Release() {
	// The store comes first, or a local repeat would find the key still taken.
	l.end(l.release)
	l.local.Release()
}

// end waits for a healthy store, so that a caller who has its answer can count
// on every replica to know it.
func (l *lease) end(ending func() error) {
	l.ending = ending
	close(l.ended)
	pause.For(l.written, l.store.timing.timeout)
}

func (l *lease) keep(done func()) {
	defer l.store.endTask()
	tried := sync.OnceFunc(func() { close(l.written) })
	defer tried()
	defer done()
	l.store.renewUntil(l.ended, func() error { return l.write(writeScript) })
	if isClosed(l.ended) {
		l.persist(l.ending, tried)
	}
}

// save moves an outcome from the local store to the server.
func (l *lease) save(entry memory.Entry, outcome *store.Outcome) error {
	if outcome == nil {
		return nil // Its TTL has passed.
	}
	err := l.writeOutcome(outcome)
	if errors.Is(err, errNoRoom) {
		err = l.write(dropBodyScript, endFields(outcome.Head, 0, true)...)
	}
	switch {
	case errors.Is(err, errLeaseLost):
		l.store.logger.Warn("the store lost the record of a running call, and its key was claimed again")
	case err != nil:
		return err
	default:
		entry.Forget()
	}
	return nil
}

// writeOutcome sends the last chunk together with the fields that end the call.
func (l *lease) writeOutcome(outcome *store.Outcome) error {
	script := writeBodyScript
	if len(outcome.Body) <= smallBodyBytes {
		script = writeScript
	}
	var fields []string
	chunks := 0
	for chunk := range slices.Chunk(outcome.Body, chunkBytes) {
		if chunks > 0 {
			if err := l.write(script, fields...); err != nil {
				return err
			}
		}
		fields = []string{chunkField(l.owner, chunks), valkey.BinaryString(chunk)}
		chunks++
	}
	return l.write(script, append(fields, endFields(outcome.Head, chunks, outcome.BodyDropped)...)...)
}

func endFields(head []byte, chunks int, bodyDropped bool) []string {
	dropped := "0"
	if bodyDropped {
		dropped = "1"
	}
	return []string{"state", "done", "head", valkey.BinaryString(head), "chunks", strconv.Itoa(chunks), "dropped", dropped}
}

// write runs a script that renews the lease and sets the given fields.
func (l *lease) write(script *valkey.Lua, fields ...string) error {
	reply, err := l.run(script, fields...)
	if string(optional(reply)) == "lost" {
		return errLeaseLost
	}
	return err
}
