-- Gives back the owner's permits, or else takes the owner out of the queue, and wakes a waiter for each free permit.
-- KEYS: semaphore, [queue]
--step release
local semaphore, queue = KEYS[1], KEYS[2]
--include clock
--include data
--include leave
--include permits
--include wake

local members, defined = permitsOf(semaphore, owner), scoreOf(semaphore, 'leash:permits')
local reply = #members > 0 and HELD or notHeld(semaphore, 'zset')
local free = -1 -- without the key, the number of permits is unknown: wake all
if #members > 0 then redis.call('zrem', semaphore, unpack(members)) end
if defined then
  local taken = redis.call('zcount', semaphore, clock() + 1, '+inf')
  if hasData(semaphore, taken == 0 and clock()) then
    reply = keepData(semaphore) -- the TTL may be that of any holder, past or present
    redis.call('zrem', semaphore, 'leash:permits')
  else
    if taken == 0 then redis.call('del', semaphore) end
    free = math.max(-defined - taken, #members, 1) -- a resizable waiter's total may be greater
  end
elseif #members > 0 then
  -- Another holder has found the data, or the application has removed the total.
  reply = hasData(semaphore) and keepData(semaphore) or HELD_WITH_DATA
end
if #members == 0 then leave(queue, owner) end
wakeFirst(wakePrefix, shard, queue, free)
return reply
