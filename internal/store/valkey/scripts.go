package valkey

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/valkey-io/valkey-go"
)

// Every record is a hash under toolpool:KIND:SHA256(key), with a TTL and its
// format in the field v. These are the other fields of format 1:
//
//	call      fingerprint, owner, state (running, abandoned or done);
//	          while running: until, doubted; when done: head, chunks, dropped, body:OWNER:N
//	          since durable calls: note, posted, holder, signals, signal:ID:N;
//	          in a durable call: term, write, ttl, payload, payload:N
//	released  none; it proves that an owner did not start its call
//	count     count
//	bucket    spent, at
//	stash     value
//	oauth     value
//	lock      owner
//	id        value
//	store_key value
//
// Times are milliseconds on the store's clock, so replicas' clocks do not matter.
// The format is not part of the name, or two versions would each run the same call.
const keyPrefix = "toolpool:"

func recordName(kind, key string) string { return keyPrefix + kind + ":" + hexDigest(key) }

func hexDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// millis rounds up, since a TTL of zero deletes.
func millis(d time.Duration) string { return strconv.FormatInt(max(d-1, 0).Milliseconds()+1, 10) }

// script makes a script that works on the record KEYS[1] and returns a list of
// strings. It leaves a record of another format alone, and fails.
//
// A full store refuses a script only if its first write needs memory. A script
// that begins with evenIfFull, a write that changes nothing, is never refused.
func script(body string) *valkey.Lua {
	return valkey.NewLuaScript(`
local exists = redis.call('EXISTS', KEYS[1]) == 1
local function get(field) return redis.call('HGET', KEYS[1], field) end
local function set(...) redis.call('HSET', KEYS[1], 'v', '1', ...) end
local function expire(ms) redis.call('PEXPIRE', KEYS[1], string.format('%d', ms)) end
local function evenIfFull() redis.call('HDEL', KEYS[1], '') end
local function remove(...)
  for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
    for _, prefix in ipairs({...}) do
      if field:sub(1, #prefix) == prefix then redis.call('HDEL', KEYS[1], field) end
    end
  end
end
if exists and get('v') ~= '1' then return redis.error_reply('FORMAT unknown') end
` + clock + body)
}

const clock = `
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
`

// idScript makes the store's id if it has none.
var idScript = script(`
if not exists or redis.call('PTTL', KEYS[1]) < ARGV[2] / 2 then
  evenIfFull()
  set('value', get('value') or ARGV[1])
  expire(ARGV[2])
end
return {get('value')}
`)

var probeScript = valkey.NewLuaScript(`redis.call('SET', KEYS[1], '', 'PX', 1000) return {}`)

var existsScript = valkey.NewLuaScript(`return {tostring(redis.call('EXISTS', KEYS[1]))}`)

// callPrelude starts the scripts of a keyed call. KEYS[2] is the released mark
// of the owner in ARGV[2].
const callPrelude = `
local fingerprint, owner, ttl, lease, grace = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local function released() return redis.call('EXISTS', KEYS[2]) == 1 end
local function hold(deadline, doubted)
  if not exists then set('fingerprint', fingerprint, 'owner', owner, 'state', 'running') end
  set('until', deadline, 'doubted', doubted)
  expire(math.max(deadline - now(), 0) + grace + ttl)
end
`

// describeCall ends the scripts that a request asks with. An owner whose lease
// has run out first gets the grace time, and the field doubted records that.
// After an outage every lease has run out, and the owners are about to write.
//
// The last value for a running call is its owner's TTL. The record expires that
// long after the grace time, and the owner's setting may differ from ours.
// A durable call cannot go on without its record, so it is described in a way
// that abandons it if followScript has to put the record back.
const describeCall = `
if get('fingerprint') ~= fingerprint then return {'reused'} end
local state, writer = get('state'), get('owner')
if state == 'done' then
  return {state, writer, get('head'), get('dropped'), get('chunks'), get('body:' .. writer .. ':0') or '', get('note') or ''}
end
if state == 'running' and now() >= tonumber(get('until')) then
  expire(grace + ttl)
  if get('doubted') == '1' then
    state = 'abandoned'
    set('state', state)
  else
    set('until', now() + grace, 'doubted', '1')
  end
end
local held = get('until') - now() + (get('doubted') == '1' and 0 or grace)
local kept = string.format('%d', redis.call('PTTL', KEYS[1]) - held)
if get('term') then return {state, writer, '0', '1', kept} end
return {state, writer, get('until'), get('doubted'), kept}
`

// claimScript takes the key if it is free. ARGV[6] is the note and ARGV[7] the replica.
var claimScript = script(callPrelude + `
if released() then return {'released'} end
if not exists then
  hold(now() + lease, '0')
  set('note', ARGV[6], 'holder', ARGV[7])
  return {'claimed'}
end
` + describeCall)

// followScript asks about a call that was seen running, and never takes the key.
// If the store has lost the record, the script puts it back as it was seen. The
// owner can then end it as usual, and no other replica starts the call meanwhile.
var followScript = script(callPrelude + `
if released() then return {'released'} end
if not exists then
  evenIfFull()
  hold(ARGV[6], ARGV[7])
end
` + describeCall)

// ownerPrelude starts the scripts with which an owner writes. They bring back a
// record that the store has lost. They may also end an abandoned call, because
// a result says more than "may have run" and does not contradict it.
const ownerPrelude = callPrelude + `
if released() or (exists and get('owner') ~= owner) then return {'lost'} end
if get('state') == 'done' then return {'ok'} end
`

// writeFields renews the lease and sets the fields in ARGV[6] and on.
const writeFields = `
hold(now() + lease, '0')
set(unpack(ARGV, 6))
if get('state') == 'done' then
  remove('payload', 'signal', 'posted')
  expire(ttl)
end
return {'ok'}
`

// writeScript makes a small write, which a full store takes too.
var writeScript = script(ownerPrelude + `evenIfFull()` + writeFields)

// writeBodyScript makes a write that a full store refuses.
var writeBodyScript = script(ownerPrelude + writeFields)

// dropBodyScript is writeScript, after it has removed the chunks written so far.
var dropBodyScript = script(ownerPrelude + `
evenIfFull()
remove('body:')
` + writeFields)

// releaseScript keeps an abandoned record, because somebody was told that this
// key never starts again. The mark stops a claim or a renewal that is still in
// the network, and lasts as long as a replica remembers seeing the call run.
// ARGV[6], if given, is the term of a durable call's holder.
// A call that has had a signal is abandoned instead, since its sender will ask for it.
var releaseScript = script(callPrelude + `
if get('owner') == owner and get('term') and get('term') ~= ARGV[6] then return {} end
evenIfFull()
if get('owner') == owner and get('signals') and get('state') ~= 'done' then
  remove('payload', 'signal:', 'posted', 'term')
  set('state', 'abandoned')
  expire(grace + ttl)
  return {}
end
if get('owner') == owner and get('state') == 'running' then redis.call('DEL', KEYS[1]) end
redis.call('HSET', KEYS[2], 'v', '1')
redis.call('PEXPIRE', KEYS[2], string.format('%d', math.max(60000, ttl)))
return {}
`)

var readScript = script(`return {get(ARGV[1]) or nil}`)

var countScript = script(`
local count = (get('count') or 0) + 1
set('count', count)
expire(ARGV[1])
return {tostring(count)}
`)

// allowScript mirrors Allow in package memory. It returns the part of a token that is lacking.
var allowScript = script(`
local perMilli, burst, at = ARGV[1] / 1000, tonumber(ARGV[2]), now()
local spent = (get('spent') or 0) - math.max(at - (get('at') or at), 0) * perMilli
spent = math.min(math.max(spent, 0), burst)
local lacking = spent + 1 - burst
if lacking <= 0 then spent = spent + 1 end
set('spent', spent, 'at', at)
expire(math.min(math.ceil(spent / perMilli), 365 * 86400000))
return {tostring(lacking)}
`)

var stashScript = script(`set('value', ARGV[1]) expire(ARGV[2]) return {}`)

var takeScript = script(`
local value = get('value')
redis.call('DEL', KEYS[1])
return {value or nil}
`)

var loadScript = script(`expire(ARGV[1]) return {get('value') or nil}`)

// saveScript and lockScript begin with expire, so that a store that is full of
// keyed calls neither stops a refresh nor loses its new token.
var saveScript = script(`expire(ARGV[2]) set('value', ARGV[1]) expire(ARGV[2]) return {}`)

// lockScript takes a lock or renews it.
var lockScript = script(`
if exists and get('owner') ~= ARGV[1] then return {} end
expire(ARGV[2])
set('owner', ARGV[1])
expire(ARGV[2])
return {'locked'}
`)

var unlockScript = script(`if get('owner') == ARGV[1] then redis.call('DEL', KEYS[1]) end return {}`)
