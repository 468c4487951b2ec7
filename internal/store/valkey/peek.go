package valkey

import (
	"context"
	"strconv"

	"github.com/toolpool/toolpool/internal/store"
)

// peekScript treats a lease that has run out as describeCall does. ARGV[1] is the grace time.
var peekScript = script(`
if not exists then return {} end
if get('state') == 'running' and now() >= tonumber(get('until')) then
  evenIfFull()
  if get('doubted') == '1' then set('state', 'abandoned') else set('until', now() + ARGV[1], 'doubted', '1') end
end
local note = get('posted')
if not note or note == '' then note = get('note') or '' end
return {get('state'), note, get('owner'), get('head') or '', get('dropped') or '', get('chunks') or ''}
`)

// Peek implements [store.Store].
func (s *Store) Peek(_ context.Context, key string, withBody bool) (*store.Record, error) {
	name := recordName("call", key)
	reply, err := s.link.run(peekScript, []string{name}, millis(s.timing.grace))
	if err != nil || len(reply) == 0 {
		return nil, err
	}
	state, owner, head, dropped, chunks := reply[0], reply[2], reply[3], reply[4], reply[5]
	record := &store.Record{Note: bytesOf(reply[1])}
	switch state {
	case "abandoned":
		record.Outcome = &store.Outcome{Abandoned: true}
	case "done":
		record.Outcome = &store.Outcome{Head: bytesOf(head), Note: record.Note, BodyDropped: dropped == "1"}
		if withBody {
			body, whole, err := s.readChunks(name, chunks, func(n int) string { return chunkField(owner, n) })
			if err != nil {
				return nil, err
			}
			record.Outcome.Body = body
			record.Outcome.BodyDropped = record.Outcome.BodyDropped || !whole
		}
	}
	return record, nil
}

// readChunks joins the fields of a large value. It is not whole if they have just been removed.
func (s *Store) readChunks(record, count string, field func(n int) string) (value []byte, whole bool, _ error) {
	chunks, err := strconv.Atoi(count)
	if err != nil {
		return nil, false, errFormat
	}
	for n := range chunks {
		reply, err := s.link.run(readScript, []string{record}, field(n))
		if err != nil || len(reply) == 0 {
			return nil, false, err
		}
		value = append(value, reply[0]...)
	}
	return value, true, nil
}
