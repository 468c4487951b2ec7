package valkey

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/toolpool/toolpool/internal/pause"

	"github.com/toolpool/toolpool/internal/store"
	"github.com/toolpool/toolpool/internal/store/memory"
)

// chunkBytes is the most of a body that travels in one round trip, so that a
// large one neither times out nor holds up the other users of the connection.
const chunkBytes = 256 << 10

// claim is one request's dealings with a key's record.
type claim struct {
	store              *Store
	known              *knownCall
	record             string
	fingerprint, owner string
	ttl                time.Duration
	note               []byte
	waiting            func()
	// unsure is set if a reply was lost, so that the record may name this owner.
	unsure bool
	// head and lastNote are those of an outcome whose body could not be read.
	head, lastNote []byte
}

// Claim goes through the local store first. Only one of this replica's identical
// requests then talks to the server, and an outcome that the server lacks is
// still found. Whether a key was reused is for the server alone to say.
func (s *Store) Claim(ctx context.Context, request store.Request) (store.Lease, *store.Outcome, error) {
	c := &claim{
		store: s, record: recordName("call", request.Key), fingerprint: hexDigest(request.Fingerprint), owner: rand.Text(),
		ttl:  max(request.TTL, 5*s.timing.retry), // A shorter one could pass between two polls of a waiting repeat.
		note: request.Note, waiting: func() {},
	}
	if request.Waiting != nil {
		c.waiting = sync.OnceFunc(request.Waiting)
	}
	c.known = s.known.join(c.record)
	defer s.known.leave(c.known)
	if held := s.held.get(c.record); held != nil {
		s.known.saw(c.known, sighting{held.fingerprint, held.owner, "0", "1"}, c.ttl)
	}

	local, outcome, err := s.local.Claim(ctx, store.Request{Key: c.record + c.fingerprint, Caller: request.Caller, TTL: c.ttl, Waiting: c.waiting})
	if local != nil {
		if err = s.beginTask(); err == nil {
			return c.acquire(ctx, local.(*memory.Lease), request)
		}
		local.Release()
	}
	if err != nil && ctx.Err() == nil && s.Knows(ctx, request.Key) == store.Yes {
		return nil, c.lastKnown(), nil // This replica has no room to follow the call, or is closing.
	}
	return nil, outcome, err
}

// acquire ends the task that Claim began, or leaves that to the lease.
func (c *claim) acquire(ctx context.Context, local *memory.Lease, request store.Request) (store.Lease, *store.Outcome, error) {
	outcome, err := c.await(ctx)
	if outcome == nil && err == nil {
		if len(request.Payload) > 0 {
			return c.makeDurable(local, request)
		}
		return newLease(c, local), nil, nil
	}
	local.Pass(outcome)
	go func() {
		defer c.store.endTask()
		if c.unsure {
			c.store.persist(c.ttl, c.release, func() {})
		}
	}()
	return nil, outcome, err
}

// errRunning means that the request has to ask again.
var errRunning = errors.New("the call is running")

// await returns neither an outcome nor an error once the key is ours. After a
// sighting it returns no error but that of ctx, as any other would tell the
// caller that the call did not start.
func (c *claim) await(ctx context.Context) (*store.Outcome, error) {
	start, patience := time.Now(), c.store.timing.lease+c.store.timing.grace
	for lastHeard := start; ; {
		outcome, err := c.ask()
		if errors.Is(err, errRunning) {
			lastHeard = time.Now()
			c.waiting()
		} else if _, seen := c.store.known.sightingOf(c.known, c.fingerprint); err == nil || !seen {
			return outcome, err
		} else if errors.Is(err, store.ErrKeyReused) || time.Since(lastHeard) > patience {
			return c.lastKnown(), nil
		}
		if err := c.store.poll(ctx, start); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			return c.lastKnown(), nil
		}
	}
}

// lastKnown is the outcome of a call about which nothing more can be learned.
func (c *claim) lastKnown() *store.Outcome {
	return &store.Outcome{Head: c.head, Note: c.lastNote, BodyDropped: c.head != nil, Abandoned: c.head == nil}
}

// ask tries for the key only if every owner that was seen has released it.
func (c *claim) ask() (*store.Outcome, error) {
	for {
		seen, found := c.store.known.sightingOf(c.known, c.fingerprint)
		if !found {
			reply, err := c.run(claimScript, valkey.BinaryString(c.note), c.store.replica)
			c.unsure = c.unsure || errors.Is(err, errNoReply)
			return c.interpret(reply, err)
		}
		reply, err := c.runAs(seen.owner, followScript, seen.until, seen.doubted)
		if string(optional(reply)) != "released" {
			return c.interpret(reply, err)
		}
		c.store.known.forget(c.known, seen.owner)
	}
}

func (c *claim) interpret(reply []string, err error) (*store.Outcome, error) {
	switch state := string(optional(reply)); {
	case err != nil:
		return nil, err
	case state == "claimed":
		return nil, nil
	case state == "reused":
		return nil, store.ErrKeyReused
	case state == "abandoned":
		return c.lastKnown(), nil
	case state == "running" && len(reply) == 5:
		ownerTTL, _ := time.ParseDuration(reply[4] + "ms") // The script formats an integer.
		c.store.known.saw(c.known, sighting{c.fingerprint, reply[1], reply[2], reply[3]}, min(c.ttl, ownerTTL))
		return nil, errRunning
	case state == "done" && len(reply) == 7:
		c.lastNote = bytesOf(reply[6])
		return c.read(reply[1], reply[2], reply[3], reply[4], reply[5])
	default:
		return nil, errFormat
	}
}

// read completes an outcome from the fields that describeCall returns.
func (c *claim) read(writer, head, dropped, count, first string) (*store.Outcome, error) {
	c.head = []byte(head)
	chunks, err := strconv.Atoi(count)
	if err != nil {
		return c.lastKnown(), nil
	}
	var body []byte
	for n := range chunks {
		chunk := []byte(first)
		if n > 0 {
			reply, err := c.store.link.run(readScript, []string{c.record}, chunkField(writer, n))
			if err != nil {
				// The writer will not write again, so a restored record is abandoned at once.
				c.store.known.saw(c.known, sighting{c.fingerprint, writer, "0", "1"}, c.ttl)
				return nil, err
			}
			chunk = optional(reply)
		}
		if len(chunk) == 0 { // The record has just expired or been lost.
			return c.lastKnown(), nil
		}
		body = append(body, chunk...)
	}
	c.store.known.forget(c.known, writer)
	return &store.Outcome{Head: c.head, Note: c.lastNote, Body: body, BodyDropped: dropped == "1"}, nil
}

// chunkField names the writer, so that a reader never mixes the bodies of a
// record that expired and of its successor.
func chunkField(writer string, n int) string { return "body:" + writer + ":" + strconv.Itoa(n) }

func (c *claim) run(script *valkey.Lua, more ...string) ([]string, error) {
	return c.runAs(c.owner, script, more...)
}

// runAs runs a script that starts with callPrelude.
func (c *claim) runAs(owner string, script *valkey.Lua, more ...string) ([]string, error) {
	t := c.store.timing
	args := append([]string{c.fingerprint, owner, millis(c.ttl), millis(t.lease), millis(t.grace)}, more...)
	return c.store.link.run(script, []string{c.record, keyPrefix + "released:" + owner}, args...)
}

func (c *claim) release() error {
	_, err := c.run(releaseScript)
	return err
}

// persist repeats write until it works, a record with this TTL would have
// expired, or the store closes. It calls failed before each pause.
func (s *Store) persist(ttl time.Duration, write func() error, failed func()) {
	t := s.timing
	for start := time.Now(); time.Since(start) < t.lease+t.grace+ttl; {
		last := isClosed(s.closing)
		if err := write(); err == nil || last || errors.Is(err, errFormat) {
			return
		}
		failed()
		pause.For(s.closing, t.retry)
	}
}
