-- Lists the live waiters of a queue in order of arrival, and changes nothing.
-- KEYS: the queue
-- Reply: {owner...}
--include clock
local live, now = {}, clock()
for _, waiter in ipairs(redis.call('zrangebyscore', KEYS[1], '-inf', '(0')) do
  if tonumber(redis.call('zscore', KEYS[1], '!' .. waiter) or 0) > now then table.insert(live, waiter) end
end
return live
