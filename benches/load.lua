-- Requests for wrk. Arguments: the kind of load (new, spread, mix, events, track, all or flags), and a number that is new
-- for each run.
local kind, run
local head, tail = 'GET /participate?experiment=load&alternatives=a&alternatives=b&alternatives=c&client_id=', nil
local BATCH, SPREAD = 100, 200
local threads, count = {}, 0
clients, conversions = 0, 0

-- Shaped like a UUID, and in no order.
local function client(number)
  return string.format('%08x-%04x-4000-8000-%012d', number * 40503 % 65536 * 65536 + number % 65521, run, number)
end

local function newcomer()
  clients = clients + 1
  return client(clients)
end

-- Far enough back to have been answered.
local function earlier()
  return client(math.random(1, math.floor(clients / 2)))
end

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  kind, run = args[1], tonumber(args[2])
  tail = ' HTTP/1.1\r\nHost: ' .. wrk.host .. '\r\n\r\n'
end

function request()
  count = count + 1
  -- wrk builds one request to look at it, and never sends that one.
  if count == 1 then return 'GET /_status' .. tail end
  if kind == 'events' then
    local events = {}
    for index = 1, BATCH do
      events[index] = '{"type":"participate","experiment":"load","alternatives":["a","b","c"],"client_id":"' .. newcomer() .. '"}'
    end
    return wrk.format('POST', '/events', nil, '[' .. table.concat(events, ',') .. ']')
  end
  if kind == 'spread' then
    local route = 'GET /participate?experiment=x' .. math.random(0, SPREAD - 1)
    return route .. '&alternatives=a&alternatives=b&alternatives=c&client_id=' .. newcomer() .. tail
  end
  if kind == 'flags' then
    -- The client `first` is in every experiment.
    local key = count % 10 == 0 and 'first' or newcomer()
    return wrk.format('POST', '/ofrep/v1/evaluate/flags', nil, '{"context":{"targetingKey":"' .. key .. '"}}')
  end
  if kind == 'track' or kind == 'all' then
    local route = kind == 'track' and 'GET /track?event=buy&prop.plan=pro' or 'GET /convert?experiment=_all&kpi=buy'
    return route .. '&value=' .. count % 9999 / 100 .. '&client_id=' .. newcomer() .. tail
  end
  if kind == 'mix' and clients > 400 then
    if count % 10 == 0 then
      conversions = conversions + 1
      return 'GET /convert?experiment=load&kpi=buy&value=' .. count % 9999 / 100 .. '&client_id=' .. earlier() .. tail
    end
    if count % 10 > 5 then return head .. earlier() .. tail end
  end
  return head .. newcomer() .. tail
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"requests": %d, "seconds": %f, "p99_ms": %f, "errors": %d, "clients": %d, "conversions": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    threads[1]:get('clients'), threads[1]:get('conversions')))
end
