-- Removes an owner from a lock, or else from its queue, and wakes whoever is next.
-- KEYS: lock, [queue]
-- ARGV: owner, prefix of the wake channels, Java's channel or "", "sharded" or ""
-- Reply: 0 if the owner did not hold the lock; else 1, or 2 if somebody listens on Java's channel
--        After 2 it has woken nobody: the caller gives Java a head start, and then runs it again.
-- Safe to run twice, and when memory is full. Only an exported lock has a second field, and that has its own script.
--include announce
--include wake
local held = redis.pcall('hdel', KEYS[1], ARGV[1]) == 1
if not held then
  --include leave
  leave(KEYS[2], ARGV[1])
elseif announce(ARGV[3], ARGV[4], '0') then
  return 2
end
wakeFirst(ARGV[2], KEYS[2], 1)
return held and 1 or 0
