-- Compare, then write.
--
-- KEYS: the state, the list of recent commits, then every other key that a command names, and one that
-- never exists. While a slot moves, Cluster starts a script only if all its keys exist, and then fails it
-- half way when it uses a key that it has just removed. The absent key makes the script wait for the move.
-- ARGV: this commit's id; the revision ('' for any, '-' for absent), version and lease ('' for any, '-' for
-- free) that must hold; '1' if no internal id may be in use; the lease's new milliseconds, or ''; the id of
-- the lease's previous step, '-' for its first, or '' if this is no step; then commands, each after its length.
-- The command TAKE renames a key that was set aside, and takes its expiry away.
local state, commits = KEYS[1], KEYS[2]
local id, revision, version, lease, unused, lease_time, previous_step = unpack(ARGV, 1, 7)
local call = redis.call

-- A client may send a commit again when its reply was lost.
if call('LPOS', commits, id) then return 1 end

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local current = call('HMGET', state, 'revision', 'version', 'lease', 'lease_until', 'next_id', 'lease_step')
if revision == '-' then
  if current[1] then return 0 end
elseif not current[1] or (revision ~= '' and revision ~= current[1]) then
  return 0
end
if version ~= '' and version ~= current[2] then return 0 end
if unused == '1' and (current[5] or '0') ~= '0' then return 0 end
if lease == '-' then
  if current[3] and tonumber(current[4]) > now then return 0 end
elseif lease ~= '' and lease ~= current[3] then
  return 0
end
-- A failover can keep a lease and lose the last steps taken under it. What builds on them must not go on.
if #previous_step > 1 and previous_step ~= current[6] then return 0 end

-- Visits each command's name and key, and the place of its further arguments in ARGV.
local function each_command(visit)
  local at = 8
  while at <= #ARGV do
    local last = at + tonumber(ARGV[at])
    visit(ARGV[at + 1], ARGV[at + 2], at + 3, last)
    at = last + 1
  end
end

-- A script cannot roll back, so find what would fail before the first write.
local TYPES = { RPUSH = 'list', LSET = 'list', LTRIM = 'list', HSET = 'hash', HDEL = 'hash', SADD = 'set', SREM = 'set', ZADD = 'zset', ZREM = 'zset', SETRANGE = 'string' }
local fresh, wrong, lost = {}, nil, false
each_command(function(command, key)
  if command == 'UNLINK' then
    fresh[key] = true
  elseif command == 'TAKE' then
    lost = lost or call('EXISTS', key) == 0
  elseif TYPES[command] and not fresh[key] then
    fresh[key] = true
    local found = call('TYPE', key).ok
    if found ~= 'none' and found ~= TYPES[command] then wrong = key end
  end
end)
if wrong then return redis.error_reply('WRONGTYPE ' .. wrong) end
if lost then return redis.error_reply('ERR a value was evicted or lost before its commit') end

each_command(function(command, key, first, last)
  if command == 'TAKE' then
    call('PERSIST', key)
    call('RENAME', key, ARGV[first])
  elseif command ~= 'RENAME' or call('EXISTS', key) == 1 then
    call(command, key, unpack(ARGV, first, last))
  end
end)

if call('EXISTS', state) == 1 then
  if lease_time ~= '' then call('HSET', state, 'lease_until', string.format('%.0f', now + lease_time)) end
  if previous_step ~= '' then call('HSET', state, 'lease_step', id) end
  call('LPUSH', commits, id)
  call('LTRIM', commits, '0', '63')
end
return 1
