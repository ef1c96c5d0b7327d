-- Deletes a lock that the owner holds for writing, or else takes the owner out of the queue, and wakes whoever is next.
-- KEYS: lock, [queue, readers' deadlines]
-- ARGV: owner ending in ":write", prefix of the wake channels, Java's channel, "sharded" or ""
-- Reply: 1 if the owner held the lock, else 0
-- Safe to run twice, and when memory is full.
--include wake
--include wakereaders
--include announce
local held = redis.pcall('hexists', KEYS[1], ARGV[1]) == 1
if held then
  redis.call('del', KEYS[1])
  announce('1')
else
  leave()
end
wakeNext()
return held and 1 or 0
