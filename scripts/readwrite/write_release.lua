-- Deletes a lock that the owner holds for writing, or else takes the owner out of the queue, and wakes whoever is next.
-- KEYS: lock, [queue, readers' deadlines]
-- ARGV: owner ending in ":write", prefix of the wake channels, Java's channel or "", the slot's hash tag or ""
-- Reply: 0 if the owner did not hold the lock; else 1, or 2 if somebody listens on Java's channel
--        After 2 it has woken nobody: the caller gives Java a head start, and then runs it again.
-- Safe to run twice, and when memory is full.
--include sides
--include announce
--include leave
local held = redis.pcall('hexists', KEYS[1], ARGV[1]) == 1
if held then
  redis.call('del', KEYS[1])
  if announce(ARGV[3], ARGV[4], '1') then return 2 end
else
  leave(KEYS[2], ARGV[1])
end
wakeNext(ARGV[2], ARGV[4], KEYS[2])
return held and 1 or 0
