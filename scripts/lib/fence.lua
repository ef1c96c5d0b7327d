--include clock
-- Returns the next fencing token from a counter, or 0 if the counter is nil. The source is "clock" or "redisson",
-- followed by the last token of the counter that this one replaces, if there was one.
local function nextToken(counter, source)
  if not counter then return 0 end
  local last
  source, last = string.match(source, '^(%l+)(%d*)')
  if last ~= '' and tonumber(last) > tonumber(redis.call('get', counter) or 0) then redis.call('set', counter, last) end
  if source == 'redisson' then return redis.call('incr', counter) end
  -- The clock carries tokens over a loss of data, and the counter over a clock set back by up to a day.
  local _, micros = clock()
  local token = math.max(micros, tonumber(redis.call('get', counter) or 0) + 1)
  redis.call('set', counter, string.format('%.0f', token), 'px', 86400000)
  return token
end
