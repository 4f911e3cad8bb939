-- Look up or allocate, then append: one batch after another. Redis refuses the script whole when memory is full.
--
-- KEYS: seven for each batch.
-- ARGV: the most clients, and for each batch: revision, writer, sequence, steps, then each step's client, then each
-- step's record, and then, if it has pairs, each step's anonymous id or ''. A record with an event starts with its
-- 8-byte hash. `steps` is a byte that is 1 if it has pairs, and two bytes a step: its kind and sticky byte.
-- Returns for each batch two bytes a step (the sticky byte, and whether it was recorded), or -1 for stale, -2 for
-- full, or a status that says what went wrong.
local most = tonumber(ARGV[1])
local ARRIVE, READMIT, CONVERT, CONVERT_ONCE, LOOK, EXCLUDED = 0, 1, 2, 3, 4, 255
local call, byte, char, sub, pack, format = redis.call, string.byte, string.char, string.sub, struct.pack, string.format

-- Left to itself, Redis 7.2 spells 100000000 as 1e+8, which no command takes for an integer.
local function integer(number) return format('%d', number) end

local function participates(sticky) return sticky ~= 0 and sticky ~= EXCLUDED end

-- `before` is the place in ARGV before the first step's client.
local function append(first_key, before, count, has_pairs)
  local state, users, arms, marks, journal, writers, aliases = unpack(KEYS, first_key, first_key + 6)
  local revision, writer, sequence, steps = unpack(ARGV, before - 3, before)
  sequence = tonumber(sequence)

  local last = call('HGET', writers, writer)
  if last then
    local last_sequence = struct.unpack('<d', last)
    if sequence == last_sequence then return sub(last, 17) end
    if sequence < last_sequence then return -1 end
  end

  local current = call('HMGET', state, 'revision', 'next_id', 'journal_bytes')
  if current[1] ~= revision then return -1 end
  local first_id = tonumber(current[2]) or 0
  local next_id = first_id

  local scores = call('ZMSCORE', users, unpack(ARGV, before + 1, before + count))
  local ids, stickies, seen_marks = {}, {}, {}
  local new_users, new_marks, changed, entry, outcomes = {}, {}, {}, {}, {}

  local has_aliases = call('EXISTS', aliases) == 1
  local linked, new_aliases = {}, {}

  -- An alias is the internal id, the sticky byte, and 1 for a user or 0 for an anonymous id.
  local function alias_of(client) return linked[client] or has_aliases and call('HGET', aliases, client) end

  local function link(client, id, sticky, is_user)
    linked[client] = pack('<I4BB', id, sticky, is_user)
    new_aliases[#new_aliases + 1] = client
    new_aliases[#new_aliases + 1] = linked[client]
  end

  for step = 1, count do
    local client, record = ARGV[before + step], ARGV[before + count + step]
    local kind, offered = byte(steps, 2 * step, 2 * step + 1)
    local id = ids[client] or scores[step] and tonumber(scores[step])
    local sticky = id and (stickies[id] or byte(call('GETRANGE', arms, integer(id), integer(id)))) or 0
    local anonymous = has_pairs and ARGV[before + 2 * count + step]
    local is_pair = anonymous and anonymous ~= ''
    local is_user, is_unclaimed
    if is_pair or ((has_aliases or has_pairs) and not participates(sticky)) then
      local alias = alias_of(client)
      is_user = alias and byte(alias, 6) == 1
      -- An id that turns out to be a user's own no longer leads to another user.
      if alias and not participates(sticky) and (is_user or not is_pair) then id, sticky = struct.unpack('<I4B', alias) end
      is_unclaimed = is_pair and not alias_of(anonymous)
      if is_unclaimed and not participates(sticky) then
        local other_id = ids[anonymous] or tonumber(call('ZSCORE', users, anonymous))
        local other = other_id and (stickies[other_id] or byte(call('GETRANGE', arms, integer(other_id), integer(other_id)))) or 0
        if participates(other) then
          id, sticky = other_id, other
        elseif other == EXCLUDED and kind == ARRIVE then
          offered = EXCLUDED
        elseif other == EXCLUDED and kind == LOOK and sticky == 0 then
          sticky = EXCLUDED
        end
      end
    end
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
      recorded = participates(sticky)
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
    if is_pair and kind ~= LOOK and participates(sticky) then
      if is_unclaimed then link(anonymous, id, sticky, 0) end
      if not is_user then link(client, id, sticky, 1) end
    end
    outcomes[2 * step - 1], outcomes[2 * step] = sticky, recorded and 1 or 0
  end

  local reply = char(unpack(outcomes))
  if next_id > most then return -2 end
  if #entry == 0 and #new_aliases == 0 then return reply end

  -- The journal goes first: it is the one key that nothing above has read, and a script cannot roll back.
  if #entry > 0 then
    local bytes = table.concat(entry)
    local journal_bytes = (current[3] or 0) + #bytes
    call('RPUSH', journal, bytes)
    call('HSET', state, 'journal_bytes', integer(journal_bytes), 'next_id', integer(next_id))
  end
  if #new_aliases > 0 then call('HSET', aliases, unpack(new_aliases)) end
  if next_id > first_id then
    local added = {}
    for id = first_id, next_id - 1 do added[#added + 1] = stickies[id] end
    call('ZADD', users, unpack(new_users))
    call('SETRANGE', arms, integer(first_id), char(unpack(added)))
  end
  for _, id in ipairs(changed) do call('SETRANGE', arms, integer(id), char(stickies[id])) end
  if #new_marks > 0 then call('SADD', marks, unpack(new_marks)) end

  remember_batch(writers, writer, not last, sequence, reply)
  return reply
end

local replies, before = {}, 5
for first_key = 1, #KEYS - 1, 7 do
  local count, has_pairs = (#ARGV[before] - 1) / 2, byte(ARGV[before]) == 1
  -- One experiment's damaged key must not fail the batches of the others.
  local went_well, reply = pcall(append, first_key, before, count, has_pairs)
  replies[#replies + 1] = went_well and reply or { ok = type(reply) == 'table' and reply.err or reply }
  before = before + count * (has_pairs and 3 or 2) + 4
end
return replies
