-- The start of append.lua and of stream.lua.

local now

-- Keeps a writer's last sequence number and reply. A new writer clears out those that were silent for a day.
local function remember_batch(writers, writer, is_new, sequence, reply)
  now = now or tonumber(redis.call('TIME')[1])
  if is_new then
    local known = redis.call('HGETALL', writers)
    for index = 1, #known, 2 do
      local _, written = struct.unpack('<dd', known[index + 1])
      if written < now - 86400 then redis.call('HDEL', writers, known[index]) end
    end
  end
  redis.call('HSET', writers, writer, struct.pack('<dd', sequence, now) .. reply)
end

