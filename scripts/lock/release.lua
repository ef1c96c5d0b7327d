-- Removes an owner from a lock, or else from its queue, and wakes whoever is next.
-- KEYS: lock, [queue]
-- ARGV: owner, prefix of the wake channels, Java's channel, "sharded" or ""
-- Reply: 0 if the owner did not hold the lock; else 1, or 2 if somebody listens on Java's channel
-- Safe to run twice, and when memory is full.
local lock, queue = KEYS[1], KEYS[2]

local held = redis.pcall('hdel', lock, ARGV[1]) == 1
--include announce
if held and redis.pcall('exists', lock, queue or lock) == 0 then return announce('0') end

--include wake
local reply = held and 1 or 0
if not held then
  leave()
elseif redis.pcall('exists', lock) ~= 1 then -- in a migrating slot, a key that is gone gives an error
  reply = announce('0')
end
wakeFirst(queue, 1)
return reply
