--include clock
-- Returns the next fencing token from a counter. The source is "clock" or "redisson".
local function nextToken(counter, source)
  if source == 'redisson' then return redis.call('incr', counter) end
  -- The clock carries tokens over a loss of data, and the counter over a clock set back by up to a day.
  local _, micros = clock()
  local token = math.max(micros, tonumber(redis.call('get', counter) or 0) + 1)
  redis.call('set', counter, string.format('%.0f', token), 'px', 86400000)
  return token
end
