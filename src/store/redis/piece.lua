-- A later piece of a snapshot's journal, or nothing if that is gone.
-- ARGV: the snapshot's revision, the position of the first entry, and the piece's most entries and bytes.
local state, journal = unpack(KEYS)
local current = redis.call('HMGET', state, 'revision', 'journal_start')
local first = ARGV[2] - (current[2] or 0)
if current[1] ~= ARGV[1] or first < 0 then return {} end
return entries_of(journal, first, first + ARGV[3], tonumber(ARGV[4]))
