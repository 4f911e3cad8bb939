-- A stream's version, the bounds of its journal, and a piece of that.
-- ARGV: the position of the first entry that is wanted, and the piece's most entries and bytes.
local state, journal = unpack(KEYS)
local current = redis.call('HMGET', state, 'version', 'journal_start')
if not current[1] then return false end

local start, length = tonumber(current[2] or 0), redis.call('LLEN', journal)
local first = math.max(ARGV[1] - start, 0)
return { current[1], start, start + length, entries_of(journal, first, math.min(length, first + ARGV[2]), tonumber(ARGV[3])) }
