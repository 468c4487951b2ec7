package valkey

import (
	"context"
	"strconv"

	"github.com/valkey-io/valkey-go"
)

// waitingKey is a sorted set of the ids of calls that wait for approval, in the order of their text.
const waitingKey = keyPrefix + "waiting"

// setWaitingScript begins with a write that frees memory, so that a full store takes the rest.
var setWaitingScript = valkey.NewLuaScript(`
redis.call('ZREM', KEYS[1], ARGV[1])
if ARGV[2] == 'true' then
  redis.call('ZADD', KEYS[1], 0, ARGV[1])
  redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
return {}
`)

var waitingScript = valkey.NewLuaScript(`
return redis.call('ZREVRANGEBYLEX', KEYS[1], '(' .. ARGV[1], '-', 'LIMIT', 0, ARGV[2])
`)

var peekPayloadScript = script(`
if get('state') ~= 'running' then return {} end
return {get('payload') or nil}
`)

// SetWaiting implements [store.Store].
func (s *Store) SetWaiting(_ context.Context, id string, waits bool) error {
	_, err := s.link.run(setWaitingScript, []string{waitingKey}, id, strconv.FormatBool(waits), millis(year))
	return err
}

// Waiting implements [store.Store].
func (s *Store) Waiting(_ context.Context, below string, limit int) ([]string, error) {
	return s.link.run(waitingScript, []string{waitingKey}, below, strconv.Itoa(limit))
}

// Payload implements [store.Store].
func (s *Store) Payload(_ context.Context, key string) ([]byte, error) {
	record := recordName("call", key)
	reply, err := s.link.run(peekPayloadScript, []string{record})
	if err != nil || len(reply) == 0 {
		return nil, err
	}
	payload, _, err := s.readChunks(record, reply[0], payloadField)
	return payload, err
}
