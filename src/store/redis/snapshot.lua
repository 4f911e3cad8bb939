-- One consistent state, with the first piece of its journal. ARGV: the piece's most entries and bytes.
local state, experiment, manifest, journal = unpack(KEYS)
local current = redis.call('HMGET', state, 'version', 'next_id', 'revision', 'journal_start')
if not current[1] then return false end

local most_entries, most_bytes = tonumber(ARGV[1]), tonumber(ARGV[2])
local length = most_bytes > 0 and redis.call('LLEN', journal) or 0
return {
  current[1], current[2] or '0', current[3] or '',
  redis.call('HGET', experiment, 'document') or '', redis.call('GET', manifest) or '',
  current[4] or '0', length, entries_of(journal, 0, math.min(length, most_entries), most_bytes),
}
