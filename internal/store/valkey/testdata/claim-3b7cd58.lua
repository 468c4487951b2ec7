-- The script with which release 3b7cd58 claims a key or asks about it.
local exists = redis.call('EXISTS', KEYS[1]) == 1
local function get(field) return redis.call('HGET', KEYS[1], field) end
local function set(...) redis.call('HSET', KEYS[1], 'v', '1', ...) end
local function expire(ms) redis.call('PEXPIRE', KEYS[1], string.format('%d', ms)) end
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end
if exists and get('v') ~= '1' then return redis.error_reply('FORMAT unknown') end
local fingerprint, owner, ttl, lease, grace = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local function released() return redis.call('EXISTS', KEYS[2]) == 1 end
local function renew()
  if exists then expire(lease + grace + ttl) else set('fingerprint', fingerprint, 'owner', owner, 'state', 'running') end
  set('until', now() + lease, 'doubted', '0')
  if not exists then expire(lease + grace + ttl) end
end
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
