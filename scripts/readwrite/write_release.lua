-- Deletes a lock that the owner holds for writing, or else takes the owner out of the queue, and wakes whoever is next.
-- KEYS: lock, [queue, readers' deadlines]
-- ARGV: owner ending in ":write", prefix of the wake channels, Java's channel, "sharded" or ""
-- Reply: 0 if the owner did not hold the lock; else 1, or 2 if somebody listens on Java's channel
--        After 2 it has woken nobody: the caller gives Java a head start, and then runs it again.
-- Safe to run twice, and when memory is full.
--include wake
--include wakereaders
--include announce
local reply = 0
if redis.pcall('hexists', KEYS[1], ARGV[1]) == 1 then
  redis.call('del', KEYS[1])
  reply = announce('1')
else
  leave()
end
if reply ~= 2 then wakeNext() end
return reply
