-- wrk's script. Its arguments: what precedes the path, the number of pages, and the mean pause in ms.
local prefix, pages, pause
local sent = 0

function init(args)
  prefix, pages, pause = args[1], tonumber(args[2]), tonumber(args[3])
  math.randomseed(1)
  if pause > 0 then
    delay = function() return -pause * math.log(1 - math.random()) end
  end
end

function request()
  sent = sent + 1
  local path = string.format("%s/v1/search?page=%d&q=%d.%d", prefix, sent % pages, os.time(), sent)
  return wrk.format("GET", path, { Host = wrk.headers["Host"], Accept = "application/json" })
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "failures": %d, "median_ms": %f, "p99_ms": %f}',
    summary.requests, summary.duration / 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000))
end
