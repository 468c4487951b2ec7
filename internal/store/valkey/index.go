package valkey

import "github.com/valkey-io/valkey-go"

// The index lists the durable calls that have not ended. Its keys share a slot:
//
//	replicas       a sorted set of the replicas that have entries, by the time at which they count as dead
//	calls          a sorted set of REPLICA, PLACE, OWNER, a space and KEY, in the order of their text
//	inbox:REPLICA  a set of ID, a space and KEY, one for each signal that the replica has to fetch
//
// A call has one entry, which scripts move between replicas. Only the replica
// that has the entry may adopt the call, and only until it counts as dead.
const indexPrefix = keyPrefix + "{durable}:"

// batchSize bounds the entries that one script handles.
const batchSize = 256

// place is where an entry stands among those of its replica.
type place string

const (
	held    place = "=" // The replica holds the call.
	offered place = "?" // It is about to adopt the call.
	left    place = "-" // Any other replica may take the call at once.
	ended   place = ""  // The entry is removed.
)

type move struct {
	entry    string
	from, to place
}

func (s *Store) runOnIndex(script *valkey.Lua, args ...string) ([]string, error) {
	keys := []string{indexPrefix + "replicas", indexPrefix + "calls", inboxOf(s.replica)}
	return s.link.run(script, keys, append([]string{s.replica, millis(s.timing.lease), millis(year)}, args...)...)
}

func inboxOf(replica string) string { return indexPrefix + "inbox:" + replica }

// The first write in beat frees memory, so that a full store takes the rest.
const indexPrelude = clock + `
local me, lease, year = ARGV[1], ARGV[2], ARGV[3]
local function beat()
  local deadline = string.format('%d', now() + lease)
  redis.call('ZREM', KEYS[1], '')
  redis.call('ZADD', KEYS[1], deadline, me)
  redis.call('PEXPIRE', KEYS[1], year)
  redis.call('PEXPIRE', KEYS[2], year)
  return deadline
end
local function entries(prefix, limit)
  return redis.call('ZRANGEBYLEX', KEYS[2], '[' .. prefix, '(' .. prefix .. '~', 'LIMIT', 0, limit)
end
`

var addScript = valkey.NewLuaScript(indexPrelude + `
redis.call('ZADD', KEYS[2], 0, me .. '=' .. ARGV[4])
return {beat()}
`)

// addToIndex returns the time until which the entry stays with this replica.
func (s *Store) addToIndex(entry string) (deadline string, _ error) {
	reply, err := s.runOnIndex(addScript, entry)
	return string(optional(reply)), err
}

var moveScript = valkey.NewLuaScript(indexPrelude + `
for i = 4, #ARGV, 3 do
  if redis.call('ZREM', KEYS[2], me .. ARGV[i + 1] .. ARGV[i]) == 1 and ARGV[i + 2] ~= '' then
    redis.call('ZADD', KEYS[2], 0, me .. ARGV[i + 2] .. ARGV[i])
    redis.call('PEXPIRE', KEYS[2], year)
  end
end
return {}
`)

func (s *Store) move(moves []move) error {
	if len(moves) == 0 {
		return nil
	}
	var args []string
	for _, m := range moves {
		args = append(args, m.entry, string(m.from), string(m.to))
	}
	_, err := s.runOnIndex(moveScript, args...)
	return err
}

// tickScript renews this replica's heartbeat if that is due, and takes entries
// that were left or whose replica is dead. It returns the heartbeat's deadline,
// the number of offered entries, those entries, and then the inbox. While there
// is no durable call it writes nothing.
//
// ARGV[4] is the time between heartbeats, and ARGV[5] the size of a batch.
// ARGV[6] says whether a heartbeat that has run out can be trusted, and
// ARGV[7] whether this replica takes entries at all.
var tickScript = valkey.NewLuaScript(indexPrelude + `
local renew, batch, steady = ARGV[4], tonumber(ARGV[5]), ARGV[6] == 'true'
local mine = entries(me .. '?', batch)
local replicas = redis.call('ZRANGE', KEYS[1], 0, -1, 'WITHSCORES')
for i = 1, #replicas, 2 do
  local other, deadline = replicas[i], tonumber(replicas[i + 1])
  if other ~= me and #mine < batch and ARGV[7] == 'true' then
    local dead = deadline == 0 or (steady and deadline < now())
    for _, entry in ipairs(entries(dead and other or other .. '-', batch - #mine)) do
      mine[#mine + 1] = me .. '?' .. entry:sub(#other + 2)
      redis.call('ZREM', KEYS[2], entry)
      redis.call('ZADD', KEYS[2], 0, mine[#mine])
    end
    if dead and #entries(other, 1) == 0 then redis.call('ZREM', KEYS[1], other) end
  end
end
local reply = {'0', tostring(#mine)}
local due = (redis.call('ZSCORE', KEYS[1], me) or 0) - lease + renew <= now()
if #mine > 0 or (due and #entries(me, 1) > 0) then reply[1] = beat() end
for _, entry in ipairs(mine) do reply[#reply + 1] = entry:sub(#me + 2) end
for _, notice in ipairs(redis.call('SRANDMEMBER', KEYS[3], batch)) do reply[#reply + 1] = notice end
return reply
`)

var retireScript = valkey.NewLuaScript(indexPrelude + `
if redis.call('ZREM', KEYS[1], me) == 1 and #entries(me, 1) > 0 then
  redis.call('ZADD', KEYS[1], 0, me)
  redis.call('PEXPIRE', KEYS[1], year)
end
return {}
`)

// retire declares this replica dead. If that fails, its heartbeat runs out.
func (s *Store) retire() {
	if s.move(s.held.nextMoves()) == nil && s.link.current.Load() != nil {
		_, _ = s.runOnIndex(retireScript)
	}
}
