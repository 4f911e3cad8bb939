-- Compare, then write, for a document that belongs to no experiment.
--
-- KEYS: the hash of a kind's documents, the sorted set of their names, the list of recent commits.
-- ARGV: this commit's id; the name; the version that must be stored, or '' for none; the new value, which
-- starts with its version, or '' to delete.
local documents, names, commits = unpack(KEYS)
local id, name, expected, value = unpack(ARGV)
local call = redis.call

-- A client may send a commit again when its reply was lost.
if call('LPOS', commits, id) then return 1 end
if string.sub(call('HGET', documents, name) or '', 1, 16) ~= expected then return 0 end

-- The names go first: they are the one key that nothing above has read, and a script cannot roll back.
if value == '' then
  call('ZREM', names, name)
  call('HDEL', documents, name)
else
  call('ZADD', names, 0, name)
  call('HSET', documents, name, value)
end
call('LPUSH', commits, id)
call('LTRIM', commits, '0', '63')
return 1
