-- The start of snapshot.lua, piece.lua and stream_piece.lua.

-- The journal's entries from the index `first` and below `stop`, up to the first that passes `wanted` bytes.
local function entries_of(journal, first, stop, wanted)
  local entries, bytes = {}, 0
  while bytes < wanted and first + #entries < stop do
    -- As many as are likely to be wanted: a thousand large entries take a tenth of a second to copy.
    local count = bytes == 0 and 1 or math.min(256, #entries, math.ceil((wanted - bytes) * #entries / bytes))
    local from = first + #entries
    local to = math.min(from + count, stop) - 1
    local page = redis.call('LRANGE', journal, string.format('%d', from), string.format('%d', to))
    if #page == 0 then break end
    for _, entry in ipairs(page) do
      if bytes >= wanted then break end
      entries[#entries + 1] = entry
      bytes = bytes + #entry
    end
  end
  return entries
end
