-- Removes an owner from a lock, or else from its queue, and wakes whoever is next.
-- KEYS: lock, [queue]
-- ARGV: owner, prefix of the wake channels, Java's channel, "sharded" or ""
-- Reply: 0 if the owner did not hold the lock; else 1, or 2 if somebody listens on Java's channel
--        After 2 it has woken nobody: the caller gives Java a head start, and then runs it again.
-- Safe to run twice, and when memory is full. Only an exported lock has a second field, and that has its own script.
--include announce
--include wake
local reply = 0
if redis.pcall('hdel', KEYS[1], ARGV[1]) == 1 then reply = announce('0') else leave() end
if reply ~= 2 then wakeFirst(KEYS[2], 1) end
return reply
