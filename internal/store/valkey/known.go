package valkey

import (
	"slices"
	"sync"
	"time"
)

// maxRemembered bounds the calls that are remembered with no request waiting.
const maxRemembered = 10_000

// knownCalls is what this replica has learned about keyed calls, and must not
// forget when the server does.
type knownCalls struct {
	mu       sync.Mutex
	byRecord map[string]*knownCall
	// remembered counts the calls that have a timer.
	remembered int
}

// knownCall lasts while it has users. If it has sightings when the last one
// leaves, it lasts until the server could have expired the record.
type knownCall struct {
	record string
	// users counts the requests that wait for the call, and its leases.
	users, leases int
	sightings     []sighting
	forgetAt      time.Time
	timer         *time.Timer
}

// sighting is the last that was seen of a call that may have started. It has
// the values of the record's fields.
type sighting struct{ fingerprint, owner, until, doubted string }

// join must be followed by leave.
func (k *knownCalls) join(record string) *knownCall {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.byRecord[record]
	if c == nil {
		c = &knownCall{record: record}
		k.byRecord[record] = c
	}
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
		k.remembered--
		if !time.Now().Before(c.forgetAt) {
			c.sightings = nil
		}
	}
	c.users++
	return c
}

func (k *knownCalls) leave(c *knownCall) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if c.users--; c.users > 0 {
		return
	}
	if len(c.sightings) == 0 || k.remembered >= maxRemembered {
		delete(k.byRecord, c.record)
		return
	}
	k.remembered++
	c.timer = time.AfterFunc(time.Until(c.forgetAt), func() { k.leave(k.join(c.record)) })
}

// lease notes that this replica runs the call, until end is called.
func (k *knownCalls) lease(c *knownCall) (end func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c.users++
	c.leases++
	return func() {
		k.mu.Lock()
		c.leases--
		k.mu.Unlock()
		k.leave(c)
	}
}

// has reports whether this replica runs a call or has seen it running.
func (k *knownCalls) has(record string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	c := k.byRecord[record]
	return c != nil && (c.leases > 0 || len(c.sightings) > 0)
}

// saw keeps one sighting for each owner. A record can have had several owners
// that each started the call, if the server lost it in between.
func (k *knownCalls) saw(c *knownCall, s sighting, ttl time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c.forgetAt = time.Now().Add(ttl)
	if i := slices.IndexFunc(c.sightings, func(old sighting) bool { return old.owner == s.owner }); i >= 0 {
		c.sightings[i] = s
	} else {
		c.sightings = append(c.sightings, s)
	}
}

// sightingOf returns the oldest sighting of a request.
func (k *knownCalls) sightingOf(c *knownCall, fingerprint string) (_ sighting, found bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range c.sightings {
		if s.fingerprint == fingerprint {
			return s, true
		}
	}
	return sighting{}, false
}

// forget removes the sighting of an owner whose call did not start, or whose
// outcome has been handed to every request that waited for it.
func (k *knownCalls) forget(c *knownCall, owner string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c.sightings = slices.DeleteFunc(c.sightings, func(s sighting) bool { return s.owner == owner })
}
