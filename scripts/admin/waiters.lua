-- Lists the live waiters of a queue in order of arrival, and changes nothing.
-- KEYS: [the lock, by which a proxy routes the script,] the queue
-- Reply: {owner...}
--include clock
local queue, live, now = KEYS[#KEYS], {}, clock()
for _, waiter in ipairs(redis.call('zrangebyscore', queue, '-inf', '(0')) do
  if tonumber(redis.call('zscore', queue, '!' .. waiter) or 0) > now then table.insert(live, waiter) end
end
return live
