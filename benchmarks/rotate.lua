-- Asks for the paths given as arguments in turn, and prints a summary as one line of JSON.
local requests, turn = {}, 0

function init(paths)
  for i, path in ipairs(paths) do
    requests[i] = wrk.format("GET", path)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"requests":%d,"size":%d,"seconds":%f,"p99_ms":%f,"bad_status":%d,"socket_errors":%d}',
    summary.requests, summary.bytes, summary.duration / 1e6, latency:percentile(99) / 1e3,
    e.status, e.connect + e.read + e.write + e.timeout))
end
