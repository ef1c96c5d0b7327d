-- Lists the live waiters of a queue in order of arrival, and changes nothing.
-- KEYS: the queue
-- Reply: {owner...}
local time = redis.call('time')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local live = {}
for _, waiter in ipairs(redis.call('zrangebyscore', KEYS[1], '-inf', '(0')) do
  if tonumber(redis.call('zscore', KEYS[1], '!' .. waiter) or 0) > now then table.insert(live, waiter) end
end
return live
