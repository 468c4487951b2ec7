package store

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/toolpool/toolpool/internal/pause"
)

// chunkBytes is the most of a body that travels in one round trip, so that a
// large one neither times out nor holds up the other users of the connection.
const chunkBytes = 256 << 10

// claim is one request's dealings with a key's record.
type claim struct {
	store              *shared
	record             string
	fingerprint, owner string
	ttl                time.Duration
	unsure             bool // a reply was lost, so the record may name this owner
}

// Claim goes through the local table first. Only one of this replica's identical
// requests then talks to the store, and an outcome that the store lacks is still
// found. Whether a key was reused is for the store alone to say.
func (s *shared) Claim(ctx context.Context, key, fingerprint string, ttl time.Duration) (Lease, *Outcome, error) {
	ttl = max(ttl, 5*s.timing.retry) // or the outcome could expire between two polls of a waiting repeat
	c := &claim{store: s, record: recordName("call", key), fingerprint: hexDigest(fingerprint), owner: rand.Text(), ttl: ttl}
	local, outcome, err := s.local.keys.claim(ctx, digestOf(c.record+c.fingerprint), digest{}, ttl)
	if local == nil {
		return nil, outcome, err
	}
	if err := s.beginTask(); err != nil {
		local.Release()
		return nil, nil, err
	}
	outcome, err = c.await(ctx)
	if outcome == nil && err == nil {
		return newSharedLease(c, local), nil, nil
	}
	local.pass(outcome)
	go func() {
		defer s.endTask()
		if c.unsure {
			c.persist(c.release, func() {})
		}
	}()
	return nil, outcome, err
}

// await returns neither an outcome nor an error once the key is ours.
func (c *claim) await(ctx context.Context) (*Outcome, error) {
	var seenRunning time.Time
	for start := time.Now(); ; {
		outcome, running, err := c.ask()
		switch {
		case running:
			seenRunning = time.Now()
		case seenRunning.IsZero() || !errors.Is(err, ErrUnavailable):
			return outcome, err
		case time.Since(seenRunning) > c.store.timing.lease+c.store.timing.grace:
			// An error would say "not started" of a call that was seen running.
			return &Outcome{Abandoned: true}, nil
		}
		if err := c.store.poll(ctx, start); err != nil {
			return nil, err
		}
	}
}

func (c *claim) ask() (_ *Outcome, running bool, _ error) {
	reply, err := c.run(claimScript)
	if err != nil {
		c.unsure = c.unsure || errors.Is(err, errNoReply)
		return nil, false, err
	}
	switch string(optional(reply)) {
	case "claimed":
		return nil, false, nil
	case "running":
		return nil, true, nil
	case "reused":
		return nil, false, ErrKeyReused
	case "abandoned":
		return &Outcome{Abandoned: true}, false, nil
	case "done":
		outcome, err := c.read(reply[1:])
		return outcome, false, err
	default:
		return nil, false, errFormat
	}
}

// read completes an outcome from the fields that claimScript returns.
func (c *claim) read(fields []string) (*Outcome, error) {
	if len(fields) != 5 {
		return nil, errFormat
	}
	writer, head, dropped, first := fields[0], fields[1], fields[2], fields[4]
	chunks, err := strconv.Atoi(fields[3])
	if err != nil {
		return nil, errFormat
	}
	var body []byte
	for n := range chunks {
		chunk := []byte(first)
		if n > 0 {
			reply, err := c.store.link.run(readScript, []string{c.record}, chunkField(writer, n))
			if err != nil {
				return nil, err
			}
			chunk = optional(reply)
		}
		if len(chunk) == 0 { // the record has just expired
			return &Outcome{Head: []byte(head), BodyDropped: true}, nil
		}
		body = append(body, chunk...)
	}
	return &Outcome{Head: []byte(head), Body: body, BodyDropped: dropped == "1"}, nil
}

// chunkField names the writer, so that a reader never mixes the bodies of a
// record that expired and of its successor.
func chunkField(writer string, n int) string { return "body:" + writer + ":" + strconv.Itoa(n) }

func (c *claim) run(script *valkey.Lua, fields ...string) ([]string, error) {
	t := c.store.timing
	args := append([]string{c.fingerprint, c.owner, millis(c.ttl), millis(t.lease), millis(t.grace)}, fields...)
	return c.store.link.run(script, []string{c.record, keyPrefix + "released:" + c.owner}, args...)
}

func (c *claim) release() error {
	_, err := c.run(releaseScript)
	return err
}

// persist repeats write until it works, its record would have expired, or the
// store closes. It calls tried after each attempt.
func (c *claim) persist(write func() error, tried func()) {
	t := c.store.timing
	for start := time.Now(); time.Since(start) < t.lease+t.grace+c.ttl; {
		last := isClosed(c.store.closing)
		err := write()
		tried()
		if err == nil || last || errors.Is(err, errFormat) {
			return
		}
		pause.For(c.store.closing, t.retry)
	}
}
