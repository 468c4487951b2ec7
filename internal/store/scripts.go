package store

import (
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
//	released  none; it marks an owner whose late writes must be ignored
//	count     count
//	bucket    spent, at
//	stash     value
//	oauth     value
//	lock      owner
//
// Times are milliseconds on the store's clock, so replicas' clocks do not matter.
// The format is not part of the name, or two versions would each run the same call.
const keyPrefix = "toolpool:"

func recordName(kind, key string) string { return keyPrefix + kind + ":" + hexDigest(key) }

func hexDigest(text string) string {
	sum := digestOf(text)
	return hex.EncodeToString(sum[:])
}

// millis rounds up, since a TTL of zero deletes.
func millis(d time.Duration) string { return strconv.FormatInt(max(d-1, 0).Milliseconds()+1, 10) }

// script makes a script that works on the record KEYS[1] and returns a list of
// strings. It leaves a record of another format alone, and fails.
func script(body string) *valkey.Lua {
	return valkey.NewLuaScript(`
local exists = redis.call('EXISTS', KEYS[1]) == 1
local function get(field) return redis.call('HGET', KEYS[1], field) end
local function set(...) redis.call('HSET', KEYS[1], 'v', '1', ...) end
local function expire(ms) redis.call('PEXPIRE', KEYS[1], string.format('%d', ms)) end
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
if exists and get('v') ~= '1' then return redis.error_reply('FORMAT unknown') end
` + body)
}

var probeScript = valkey.NewLuaScript(`redis.call('SET', KEYS[1], '', 'PX', 1000) return {}`)

// callPrelude starts the scripts of a keyed call. KEYS[2] is its owner's
// released mark.
//
// A full store refuses a script only if its first write needs memory. Those that
// call expire before set can therefore still see a running call to its end.
const callPrelude = `
local fingerprint, owner, ttl, lease, grace = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local function released() return redis.call('EXISTS', KEYS[2]) == 1 end
local function renew()
  if exists then expire(lease + grace + ttl) else set('fingerprint', fingerprint, 'owner', owner, 'state', 'running') end
  set('until', now() + lease, 'doubted', '0')
  if not exists then expire(lease + grace + ttl) end
end
`

// claimScript gives an owner whose lease has run out some grace first: after an
// outage of the store every lease has, and the owners are about to write.
var claimScript = script(callPrelude + `
if released() then return {'released'} end
if exists and get('fingerprint') ~= fingerprint then return {'reused'} end
local state = get('state')
if not exists or (state == 'running' and get('owner') == owner) then
  renew()
  return {'claimed'}
end
if state == 'done' then
  local writer = get('owner')
  return {state, writer, get('head'), get('dropped'), get('chunks'), get('body:' .. writer .. ':0') or ''}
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
return {state}
`)

// writeScript renews the lease and sets the fields in ARGV[6] and on. It brings
// back a record that the store has lost, and it may end an abandoned call,
// because a result says more than "may have run" and does not contradict it.
var writeScript = script(callPrelude + `
if released() or (exists and get('owner') ~= owner) then return {'lost'} end
if get('state') == 'done' then return {'ok'} end
renew()
set(unpack(ARGV, 6))
if get('state') == 'done' then expire(ttl) end
return {'ok'}
`)

// releaseScript keeps an abandoned record: somebody was told that this key never
// starts again. The mark stops a claim or renewal that is still in the network.
var releaseScript = script(callPrelude + `
if get('owner') == owner and get('state') == 'running' then redis.call('DEL', KEYS[1]) end
redis.call('HSET', KEYS[2], 'v', '1')
redis.call('PEXPIRE', KEYS[2], 60000)
return {}
`)

var readScript = script(`return {get(ARGV[1]) or nil}`)

var countScript = script(`
local count = (get('count') or 0) + 1
set('count', count)
expire(ARGV[1])
return {tostring(count)}
`)

// allowScript mirrors memory.Allow. It returns the part of a token that is lacking.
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
