-- The start of every script that writes, and of the snapshot: it stops at a format that is not known.
-- The last of KEYS holds the format. format.rs says which key that is, and defines FORMAT.
local stored_format = redis.call('GET', KEYS[#KEYS])
if stored_format and (tonumber(stored_format) or math.huge) > FORMAT then
  return redis.error_reply('NEWERFORMAT ' .. stored_format)
end
