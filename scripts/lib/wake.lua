-- Calls a waiter by name on its client's channel. An ACL may deny any channel, hence pcall.
local function wake(prefix, waiter)
  redis.pcall('publish', prefix .. string.sub(waiter, 1, 36), waiter)
end

-- Wakes so many waiters of a queue, which may be nil, or all if the count is -1.
local function wakeFirst(prefix, queue, count)
  if not queue then return end
  local waiters = count == 1 and redis.call('zrange', queue, '0', '0')
    or redis.call('zrangebyscore', queue, '-inf', '(0', 'limit', '0', count)
  for _, waiter in ipairs(waiters) do wake(prefix, waiter) end
end
