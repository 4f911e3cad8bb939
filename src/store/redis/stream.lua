-- Append to a stream of the event log. Redis refuses the script whole when memory is full.
--
-- ARGV: writer, sequence, entry. Returns 0 if there is no such stream, and else 1.
local state, journal, writers = unpack(KEYS)
local writer, sequence, entry = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local call = redis.call

if not call('HGET', state, 'version') then return 0 end
local last = call('HGET', writers, writer)
if last and sequence <= struct.unpack('<d', last) then return 1 end

-- The journal goes first: it is the one key that nothing above has read, and a script cannot roll back.
call('RPUSH', journal, entry)
call('HINCRBY', state, 'journal_bytes', string.format('%d', #entry))
remember_batch(writers, writer, not last, sequence, '')
return 1
