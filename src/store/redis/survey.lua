-- What several experiments remember of some client ids. It writes nothing, but does not say so: a server that
-- refuses writes must refuse it too.
--
-- KEYS: five for each experiment.
-- ARGV: for each experiment the revision that the caller has, or '', and then the ids.
-- Returns for each experiment its document, or 1 if the caller has that, 0 if there is none, or a status that says
-- what went wrong; and then 9 bytes for each id that it knows: the id's place (2), its sticky byte, and its alias
-- or zeros.
local experiments = (#KEYS - 1) / 5
local call, byte, pack, format = redis.call, string.byte, struct.pack, string.format
local NO_ALIAS = string.rep(string.char(0), 6)

local function survey(first_key, had)
  local state, head, users, arms, aliases = unpack(KEYS, first_key, first_key + 4)
  local document = call('HGET', state, 'revision') == had and 1 or call('HGET', head, 'document')
  if not document then return 0, '' end
  local scores = call('ZMSCORE', users, unpack(ARGV, experiments + 1))
  local linked = call('EXISTS', aliases) == 1 and call('HMGET', aliases, unpack(ARGV, experiments + 1))
  local known = {}
  for place = 1, #scores do
    local id, alias = scores[place] and format('%d', scores[place]), linked and linked[place]
    if alias and #alias ~= #NO_ALIAS then error('an entry is not an alias') end
    if id or alias then
      local sticky = id and byte(call('GETRANGE', arms, id, id)) or 0
      known[#known + 1] = pack('<I2B', place - 1, sticky) .. (alias or NO_ALIAS)
    end
  end
  return document, table.concat(known)
end

local replies = {}
for index = 1, experiments do
  local went_well, document, known = pcall(survey, 5 * index - 4, ARGV[index])
  replies[2 * index - 1] = went_well and document or { ok = type(document) == 'table' and document.err or document }
  replies[2 * index] = known or ''
end
return replies
