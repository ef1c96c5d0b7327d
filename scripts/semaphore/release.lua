-- Gives back the owner's permits, or else takes the owner out of the queue, and wakes a waiter for each free permit.
-- KEYS: semaphore, [queue]
-- ARGV: owner, prefix of the wake channels, "", the slot's hash tag or ""
-- Reply: 1 if the owner held a permit, else 0
-- Safe to run twice, and when memory is full.
local semaphore = KEYS[1]
--include clock
--include leave
--include permits
--include wake

local held, free = false, -1 -- without the key, the number of permits is unknown: wake all
local defined = scoreOf(semaphore, 'leash:permits')
if defined then
  local members = permitsOf(semaphore, ARGV[1])
  held = #members > 0 and redis.call('zrem', semaphore, unpack(members)) > 0
  local taken = redis.call('zcount', semaphore, clock() + 1, '+inf')
  if taken == 0 then redis.call('del', semaphore) end
  free = math.max(-defined - taken, #members, 1) -- a resizable waiter's total may be greater
end
if not held then leave(KEYS[2], ARGV[1]) end
wakeFirst(ARGV[2], ARGV[4], KEYS[2], free)
return held and 1 or 0
