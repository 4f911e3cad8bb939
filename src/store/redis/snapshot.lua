#!lua flags=no-writes
-- One consistent state. ARGV: how many bytes of the journal to give.
local state, experiment, manifest, journal = unpack(KEYS)
local current = redis.call('HMGET', state, 'version', 'next_id')
if not current[1] then return false end

local entries, bytes, wanted = {}, 0, tonumber(ARGV[1])
while bytes < wanted do
  -- As many as are likely to be wanted: a thousand large entries take a tenth of a second to copy.
  local count = bytes == 0 and 16 or math.min(256, #entries, math.ceil((wanted - bytes) * #entries / bytes))
  local page = redis.call('LRANGE', journal, #entries, #entries + count - 1)
  if #page == 0 then break end
  for _, entry in ipairs(page) do
    if bytes >= wanted then break end
    entries[#entries + 1] = entry
    bytes = bytes + #entry
  end
end
return { current[1], current[2] or '0', redis.call('HGET', experiment, 'document') or '', redis.call('GET', manifest) or '', entries }
