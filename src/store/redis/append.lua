-- Look up or allocate, then append. Redis refuses the script whole when memory is full.
--
-- ARGV: revision, writer, sequence, the most clients, two bytes a step (its kind and sticky byte), then
-- each step's client, then each step's record. A record with an event starts with its 8-byte hash.
-- Returns two bytes a step (the sticky byte, and whether it was recorded), or -1 for stale, -2 for full.
local state, users, arms, marks, journal, writers = unpack(KEYS)
local revision, writer, sequence, most, steps = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), ARGV[5]
local ARRIVE, READMIT, CONVERT, CONVERT_ONCE, EXCLUDED = 0, 1, 2, 3, 255
local count = #steps / 2
local call, byte, char, sub, pack = redis.call, string.byte, string.char, string.sub, struct.pack

-- Left to itself, Redis 7.2 spells 100000000 as 1e+8, which no command takes for an integer.
local function integer(number) return string.format('%d', number) end

local last = call('HGET', writers, writer)
if last then
  local last_sequence = struct.unpack('<d', last)
  if sequence == last_sequence then return sub(last, 17) end
  if sequence < last_sequence then return -1 end
end

local current = call('HMGET', state, 'revision', 'next_id')
if current[1] ~= revision then return -1 end
local first_id = tonumber(current[2]) or 0
local next_id = first_id

local scores = call('ZMSCORE', users, unpack(ARGV, 6, 5 + count))
local ids, stickies, seen_marks = {}, {}, {}
local new_users, new_marks, changed, entry, outcomes = {}, {}, {}, {}, {}

for step = 1, count do
  local client, record = ARGV[5 + step], ARGV[5 + count + step]
  local kind, offered = byte(steps, 2 * step - 1, 2 * step)
  local id = ids[client] or scores[step] and tonumber(scores[step])
  local sticky = id and (stickies[id] or byte(call('GETRANGE', arms, integer(id), integer(id)))) or 0
  local recorded
  if kind == ARRIVE or kind == READMIT then
    recorded = sticky == 0 or (kind == READMIT and sticky == EXCLUDED)
    if recorded then
      if not id then
        id, next_id = next_id, next_id + 1
        ids[client] = id
        new_users[#new_users + 1] = integer(id)
        new_users[#new_users + 1] = client
      elseif id < first_id then
        changed[#changed + 1] = id
      end
      sticky = offered
      stickies[id] = sticky
    end
  elseif kind == CONVERT or kind == CONVERT_ONCE then
    recorded = sticky ~= 0 and sticky ~= EXCLUDED
    if recorded and kind == CONVERT_ONCE then
      local mark = pack('<I4', id) .. sub(record, 1, 8)
      record = sub(record, 9)
      recorded = not seen_marks[mark] and call('SISMEMBER', marks, mark) == 0
      if recorded then
        seen_marks[mark] = true
        new_marks[#new_marks + 1] = mark
      end
    end
  end
  if recorded then
    entry[#entry + 1] = pack('<I4B', id, sticky)
    entry[#entry + 1] = record
  end
  outcomes[2 * step - 1], outcomes[2 * step] = sticky, recorded and 1 or 0
end

local reply = char(unpack(outcomes))
if next_id > most then return -2 end
if #entry == 0 then return reply end

-- The journal goes first: it is the one key that nothing above has read, and a script cannot roll back.
local bytes = table.concat(entry)
call('RPUSH', journal, bytes)
call('HINCRBY', state, 'journal_bytes', integer(#bytes))
if next_id > first_id then
  local added = {}
  for id = first_id, next_id - 1 do added[#added + 1] = stickies[id] end
  call('ZADD', users, unpack(new_users))
  call('SETRANGE', arms, integer(first_id), char(unpack(added)))
  call('HSET', state, 'next_id', integer(next_id))
end
for _, id in ipairs(changed) do call('SETRANGE', arms, integer(id), char(stickies[id])) end
if #new_marks > 0 then call('SADD', marks, unpack(new_marks)) end

local now = tonumber(call('TIME')[1])
if not last then
  local known = call('HGETALL', writers)
  for index = 1, #known, 2 do
    local _, written = struct.unpack('<dd', known[index + 1])
    if written < now - 86400 then call('HDEL', writers, known[index]) end
  end
end
call('HSET', writers, writer, pack('<dd', sequence, now) .. reply)
return reply
