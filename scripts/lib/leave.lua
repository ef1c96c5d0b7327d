-- Takes a waiter out of a queue, which may be nil.
local function leave(queue, waiter)
  if queue then redis.call('zrem', queue, waiter, '!' .. waiter) end
end
