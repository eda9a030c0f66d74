-- wrk script: gives each request its own id, and checks each answer's status, id and content.
-- Arguments: a file of requests to send in turn, each with the id FIRST_ID and ended by a zero byte,
-- a file with the expected content, and how many requests to send a second, or 0 for no limit.
local FIRST_ID = 1000000000

-- wrk's own percentiles add made-up samples for each pause, so round trips are timed here.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanos; } instant; int clock_gettime(int, instant *);")
local CLOCK_MONOTONIC, instant = 1, ffi.new("instant")

local function now_us()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, instant)
  return tonumber(instant.seconds) * 1e6 + tonumber(instant.nanos) / 1e3
end

local function read(path)
  local file = assert(io.open(path, "rb"))
  local content = file:read("*a")
  file:close()
  return content
end

local requests, expected = {}, nil
local last_id = FIRST_ID
local sent_at = {}

-- Globals, so that `done` can read them from each thread. `round_trips` counts them by whole microseconds.
right, wrong, first_wrong, round_trips = 0, 0, "", {}

-- Keeps to a schedule, so that requests which are late catch up. wrk waits in whole milliseconds.
local function pacer(rate)
  local due
  return function()
    local now = now_us()
    due = (due or now) + 1e6 / rate
    return math.max(0, math.floor((due - now) / 1e3))
  end
end

function init(args)
  for text in read(args[1]):gmatch("%Z+") do
    local first, last = text:find('"id":' .. FIRST_ID, 1, true)
    table.insert(requests, { text:sub(1, first - 1) .. '"id":', text:sub(last + 1) })
  end
  expected = read(args[2])
  local rate = tonumber(args[3])
  if rate > 0 then delay = pacer(rate) end
end

function request()
  last_id = last_id + 1
  local parts = requests[last_id % #requests + 1]
  local text = parts[1] .. last_id .. parts[2]
  sent_at[last_id] = now_us()
  return text
end

function response(status, _, body)
  local arrived = now_us()
  local _, colon = body:find('"id":', 1, true)
  local id = colon and tonumber(body:match("^%d+", colon + 1))
  if status == 200 and sent_at[id] and body:find(expected, 1, true) then
    local taken = math.ceil(arrived - sent_at[id])
    round_trips[taken] = (round_trips[taken] or 0) + 1
    sent_at[id] = nil
    right = right + 1
  else
    wrong = wrong + 1
    if wrong == 1 then first_wrong = status .. " " .. body:sub(1, 300) end
  end
end

local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

local function percentile(counts, total, share)
  local times, seen = {}, 0
  for time in pairs(counts) do table.insert(times, time) end
  table.sort(times)
  for _, time in ipairs(times) do
    seen = seen + counts[time]
    if seen >= total * share then return time end
  end
  return 0
end

function done(summary)
  local thread, errors = threads[1], summary.errors
  local total, counts = thread:get("right"), thread:get("round_trips")
  io.stderr:write(thread:get("first_wrong"))
  print(string.format(
    '{"right":%d,"wrong":%d,"socket_errors":%d,"duration_us":%d,"median_us":%d,"p99_us":%d}',
    total, thread:get("wrong"), errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, percentile(counts, total, 0.5), percentile(counts, total, 0.99)))
end
