-- Removes an importer or an exporter from a lock, or else from its queue. It sweeps dead holders, and wakes whoever is next.
-- KEYS: lock, [queue of the importers of this depth (1 for the first exporter), holders' deadlines, the lock's queue]
-- ARGV: owner, prefix of the wake channels, Java's channel, "sharded" or ""
-- Reply: 1 if the owner held the lock, else 0
-- Safe to run twice, and when memory is full.
local lock = KEYS[1]
--include clock
--include importers
--include wake
--include announce

local held = redis.pcall('hdel', lock, ARGV[1]) == 1
if KEYS[3] then
  redis.call('zrem', KEYS[3], ARGV[1])
  sweepHolders()
end
if not held then
  leave()
elseif redis.pcall('exists', lock) ~= 1 then
  announce('0')
  wakeFirst(KEYS[4], 1)
end
wakeFirst(KEYS[2], 1)
return held and 1 or 0
