-- Ends the owner's run, or else takes the owner out of the queue. With a result it keeps that and wakes all, else it wakes the next.
-- KEYS: once, [queue]
-- ARGV: owner, prefix of the wake channels, "", the slot's hash tag or "", [ms to keep the result, its size, the result or ""]
-- Reply: 1 if the owner was running or has stored the result, else 0
-- Safe to run twice, and when memory is full.
local once, queue, owner, keep = KEYS[1], KEYS[2], ARGV[1], ARGV[5]
--include leave
--include wake

local running = redis.pcall('hexists', once, owner) == 1
if not running then
  if redis.pcall('hget', once, 'by') == owner then return 1 end
  leave(queue, owner)
elseif keep then
  redis.call('pexpire', once, keep) -- a full server lets a script write on once it has written
  redis.call('hset', once, 'by', owner, 'size', ARGV[6], 'result', ARGV[7])
  redis.call('hdel', once, owner)
else
  redis.call('del', once)
end
wakeFirst(ARGV[2], ARGV[4], queue, running and keep and -1 or 1)
return running and 1 or 0
