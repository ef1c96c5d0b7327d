-- Ends the owner's run, or else takes the owner out of the queue.
-- It keeps a result and wakes all, unless there is none or the run was forgotten. Then it wakes the next.
-- KEYS: once, [queue]
-- ARGV: owner, prefix of the wake channels, "", the slot's hash tag or "", lease in ms, [ms to keep the result, its size, the result or ""]
-- Reply: as lib/data.lua names them. An owner that has stored its result counts as a holder
-- Safe to run twice, and when memory is full.
local once, queue, owner, keep = KEYS[1], KEYS[2], ARGV[1], ARGV[6]
--include data
--include job
--include leave
--include wake

local reply, woken = HELD, 1
if typed('hexists', once, owner) ~= 1 then
  if typed('hget', once, 'by') == owner then return HELD end
  reply = notHeld(once, 'hash')
  leave(queue, owner)
elseif jobOf(once) ~= 'once' then
  reply = keepData(once, ARGV[5])
  deleteOwn(once, 'kind', 'once')
  redis.call('hdel', once, 'forgotten', owner)
elseif keep and redis.call('hexists', once, 'forgotten') == 0 then
  redis.call('pexpire', once, keep) -- a full server lets a script write on once it has written
  redis.call('hset', once, 'by', owner, 'size', ARGV[7], 'result', ARGV[8])
  redis.call('hdel', once, owner)
  woken = -1
else
  redis.call('del', once)
end
wakeFirst(ARGV[2], ARGV[4], queue, woken)
return reply
