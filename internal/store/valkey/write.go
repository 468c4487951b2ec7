package valkey

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/toolpool/toolpool/internal/store"
)

const (
	// smallBytes is the size up to which a body or note is written even to a full store.
	smallBytes = 1 << 10
	// postPause keeps a flood of progress from becoming a flood of writes.
	postPause = 100 * time.Millisecond
)

type writeKind int

const (
	smallWrite    writeKind = iota // A full store takes it too.
	largeWrite                     // A full store refuses it.
	dropBodyWrite                  // It is small, and first removes the chunks of a body.
)

func kindFor(value []byte) writeKind {
	if len(value) <= smallBytes {
		return smallWrite
	}
	return largeWrite
}

// writer sets fields in the record of a call that it holds.
type writer interface {
	write(kind writeKind, fields ...string) error
}

func writeResult(reply []string, err error) error {
	if string(optional(reply)) == "lost" {
		return store.ErrLeaseLost
	}
	return err
}

// writeOutcome ends a call, without its body if the store has no room for that.
func writeOutcome(w writer, owner string, outcome *store.Outcome) error {
	kind := kindFor(outcome.Body)
	last, chunks, err := writeChunks(w, outcome.Body, func(n int) string { return chunkField(owner, n) })
	if err == nil {
		err = w.write(kind, append(last, endFields(outcome, chunks, outcome.BodyDropped)...)...)
	}
	if errors.Is(err, errNoRoom) {
		return w.write(dropBodyWrite, endFields(outcome, "0", true)...)
	}
	return err
}

// writeChunks writes all of a value but its last chunk, which it returns as a
// field to go with the write that completes the value.
func writeChunks(w writer, value []byte, field func(n int) string) (last []string, count string, _ error) {
	chunks := 0
	for chunk := range slices.Chunk(value, chunkBytes) {
		if chunks > 0 {
			if err := w.write(largeWrite, last...); err != nil {
				return nil, "", err
			}
		}
		last = []string{field(chunks), valkey.BinaryString(chunk)}
		chunks++
	}
	return last, strconv.Itoa(chunks), nil
}

func endFields(outcome *store.Outcome, chunks string, bodyDropped bool) []string {
	dropped := "0"
	if bodyDropped {
		dropped = "1"
	}
	return []string{
		"state", "done", "head", valkey.BinaryString(outcome.Head), "note", valkey.BinaryString(outcome.Note),
		"chunks", chunks, "dropped", dropped,
	}
}

// notes implements Save and Post for both kinds of lease.
type notes struct {
	writer writer
	// writing is held from the choice of a note until it is written, which keeps their order.
	writing sync.Mutex
	unsent  atomic.Pointer[[]byte]
	posting atomic.Bool
}

func (n *notes) Save(note []byte) error {
	n.writing.Lock()
	defer n.writing.Unlock()
	n.unsent.Store(nil)
	return n.writer.write(kindFor(note), "note", valkey.BinaryString(note), "posted", "")
}

func (n *notes) Post(note []byte) {
	n.unsent.Store(&note)
	if n.posting.CompareAndSwap(false, true) {
		time.AfterFunc(postPause, n.sendPost)
	}
}

func (n *notes) sendPost() {
	n.writing.Lock()
	defer n.writing.Unlock()
	n.posting.Store(false)
	if note := n.unsent.Swap(nil); note != nil {
		_ = n.writer.write(largeWrite, "posted", valkey.BinaryString(*note)) // Readers keep the note before it.
	}
}
