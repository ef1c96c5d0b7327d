-- Removes an importer or an exporter from a lock, or else from its queue. It sweeps dead holders, and wakes whoever is next.
-- KEYS: lock, [queue of the importers of this depth (1 for the first exporter), holders' deadlines, the lock's queue]
-- ARGV: owner, prefix of the wake channels, Java's channel or "", the slot's hash tag or "", ["", "fair"]
-- Reply: 1 if the owner held the lock, else 0
-- Safe to run twice, and when memory is full.
local lock = KEYS[1]
--include clock
--include importers
--include leave
--include wake
--include announce

local held = redis.pcall('hdel', lock, ARGV[1]) == 1
if KEYS[3] then
  redis.call('zrem', KEYS[3], ARGV[1])
  sweepHolders(lock, KEYS[3], (clock()))
end
if not held then
  leave(KEYS[2], ARGV[1])
elseif redis.pcall('exists', lock) ~= 1 then
  announce(ARGV[3], ARGV[4], '0', ARGV[6])
  wakeFirst(ARGV[2], ARGV[4], KEYS[4], 1)
end
wakeFirst(ARGV[2], ARGV[4], KEYS[2], 1)
return held and 1 or 0
