package valkey

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolpool/toolpool/internal/pause"
	"github.com/toolpool/toolpool/internal/store"
)

// Hold starts the one goroutine that keeps this replica's heartbeat, adopts
// calls and fetches signals.
func (s *Store) Hold(holder store.Holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isClosed(s.closing) {
		s.running.Go(func() { s.serve(holder) })
	}
}

func (s *Store) serve(holder store.Holder) {
	// After an outage every heartbeat has run out, so the others first get time to reconnect.
	steadySince := time.Now()
	for !isClosed(s.closing) {
		busy, err := s.tick(holder, time.Since(steadySince) > s.timing.timeout+s.timing.grace)
		if err != nil {
			steadySince = time.Now()
		}
		if err != nil || !busy {
			pause.For(s.closing, s.timing.tick)
		}
	}
}

// tick reports whether there may be more to do at once.
func (s *Store) tick(holder store.Holder, steady bool) (busy bool, _ error) {
	moves := s.held.nextMoves()
	if err := s.move(moves); err != nil {
		return false, err
	}
	s.held.moved(len(moves))

	// A replica that leaves calls is stopping. Two of those would pass calls back and forth.
	taking := s.held.sinceLeaving() > s.timing.lease
	reply, err := s.runOnIndex(tickScript, millis(s.timing.renew), strconv.Itoa(batchSize), strconv.FormatBool(steady), strconv.FormatBool(taking))
	if err != nil {
		return false, err
	}
	count, _ := strconv.Atoi(reply[1]) // The script formats an integer.
	deadline, entries, notices := reply[0], reply[2:2+count], reply[2+count:]
	if err := s.adoptAll(holder, entries, deadline); err != nil {
		return false, err
	}
	return max(len(moves), len(entries), len(notices)) == batchSize, s.deliver(holder, notices)
}

// adoption is a call that this replica has taken over and its holder has yet to get.
type adoption struct {
	lease   *durableLease
	note    []byte
	signals []signal
}

// adoptAll settles the entries that were offered to this replica. After an
// error they are still offered, and the next tick gets them again.
func (s *Store) adoptAll(holder store.Holder, entries []string, deadline string) error {
	adoptions, moves := make([]adoption, len(entries)), make([]move, len(entries))
	var group errgroup.Group // Scripts that run together share their round trips.
	for i, entry := range entries {
		group.Go(func() (err error) {
			moves[i] = move{entry: entry, from: offered}
			moves[i].to, err = s.adopt(entry, deadline, &adoptions[i])
			return err
		})
	}
	err := group.Wait()
	adoptions = slices.DeleteFunc(adoptions, func(a adoption) bool { return a.lease == nil })
	s.held.adopt(adoptions)
	for _, a := range adoptions {
		holder.Adopt(a.lease.key, a.note, a.lease, messagesOf(a.signals))
	}
	if err == nil {
		err = s.move(moves)
	}
	for _, a := range adoptions {
		if err == nil && len(a.signals) > 0 {
			err = s.removeSignals(a.lease.record, a.signals)
		}
	}
	return err
}

var termScript = script(`
if get('owner') ~= ARGV[1] or get('state') ~= 'running' then return {} end
return {get('term') or nil}
`)

// adoptScript is a compare-and-set on the term.
var adoptScript = script(`
local owner, term, replica, deadline = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
if get('owner') ~= owner or get('term') ~= term or get('state') ~= 'running' or now() >= tonumber(deadline) then return {} end
evenIfFull()
set('term', term + 1, 'holder', replica, 'write', '0', 'posted', '')
return {get('term'), get('fingerprint'), get('ttl'), get('note') or '', get('signals') or ''}
`)

// adopt returns the entry's new place, and fills in a if the call has changed hands.
func (s *Store) adopt(entry, deadline string, a *adoption) (place, error) {
	owner, key, _ := strings.Cut(entry, " ")
	record := recordName("call", key)
	term, err := s.link.run(termScript, []string{record}, owner)
	if errors.Is(err, errFormat) {
		return left, nil // A later release may know what to do with it.
	}
	if err != nil || len(term) == 0 {
		return ended, err
	}
	if l := s.held.get(record); l != nil && l.owner == owner && l.term == term[0] {
		return held, nil
	}
	reply, err := s.link.run(adoptScript, []string{record}, owner, term[0], s.replica, deadline)
	if err != nil || len(reply) == 0 {
		return offered, err
	}
	if a.signals, err = s.readSignals(record, reply[4]); err != nil {
		return offered, err
	}
	ttl, _ := time.ParseDuration(reply[2] + "ms") // It was written by millis.
	a.lease = &durableLease{store: s, key: key, record: record, fingerprint: reply[1], owner: owner, term: reply[0], ttl: ttl}
	a.lease.writer, a.note = a.lease, bytesOf(reply[3])
	return held, nil
}
