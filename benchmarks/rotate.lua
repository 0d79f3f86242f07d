-- Asks for some paths, and prints a summary as one line of JSON.
-- Arguments: the order ("in-turn", "random" or "once"), then the paths.
local requests, turn = {}, 0
local orders = {}

orders["in-turn"] = function()
  turn = turn % #requests + 1
  return requests[turn]
end

orders["random"] = function()
  return requests[math.random(#requests)]
end

orders["once"] = function()
  turn = turn + 1
  if turn == #requests then
    -- Only SIGINT makes wrk sum up before its time is over.
    local ffi = require("ffi")
    ffi.cdef("int getpid(void); int kill(int, int);")
    wrk.thread:stop()
    ffi.C.kill(ffi.C.getpid(), 2)
  end
  return requests[math.min(turn, #requests)]
end

local order
-- With the header "X-Request-Id: each", every request has an id of its own.
local has_ids, sent = false, 0

function init(arguments)
  order = orders[arguments[1]]
  has_ids = wrk.headers["X-Request-Id"] == "each"
  math.randomseed(os.time())
  for i = 2, #arguments do
    requests[i - 1] = wrk.format("GET", arguments[i])
  end
end

function request()
  if not has_ids then
    return order()
  end
  sent = sent + 1
  return (order():gsub("Id: each", string.format("Id: %032x", sent), 1))
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests":%d,"size":%d,"seconds":%f,"p99_ms":%f,"bad_status":%d,"socket_errors":%d}',
    summary.requests, summary.bytes, summary.duration / 1e6, latency:percentile(99) / 1e3,
    e.status, e.connect + e.read + e.write + e.timeout))
end
