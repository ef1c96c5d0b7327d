-- Sets token from the counter in KEYS[3]. ARGV[4] is "clock" or "redisson".
if ARGV[4] == 'redisson' then
  token = redis.call('incr', KEYS[3])
else
  --include clock
  -- The clock carries tokens over a loss of data, and the counter over a clock set back by up to a day.
  token = math.max(micros, tonumber(redis.call('get', KEYS[3]) or 0) + 1)
  redis.call('set', KEYS[3], string.format('%.0f', token), 'px', 86400000)
end
