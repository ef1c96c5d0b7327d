-- Takes a waiter out of a queue, which may be nil. Returns whether it was there.
local function leave(queue, waiter)
  return queue and redis.call('zrem', queue, waiter, '!' .. waiter) > 0
end
