-- Removes an importer or an exporter from a lock, or else from its queue. It sweeps dead holders, and wakes whoever is next.
-- KEYS: lock, [queue of the importers of this depth (1 for the first exporter), holders' deadlines, the lock's queue,
--       queues of the depths before it, nearest first...]
-- ARGV: owner, prefix of the wake channels, Java's channel or "", the slot's hash tag or "", lease in ms, ["", "fair"]
-- Reply: as lib/data.lua names them
-- Safe to run twice, and when memory is full.
local lock, leases = KEYS[1], KEYS[3]
--include clock
--include data
--include importers
--include leave
--include wake
--include announce

local held, reply = typed('hexists', lock, ARGV[1]) == 1, HELD
if not held then
  reply = notHeld(lock, 'hash')
elseif sample(lock, false).data then
  reply = keepData(lock, leases and math.max(tonumber(ARGV[5]), redis.call('pttl', leases)))
end
if held then redis.call('hdel', lock, ARGV[1]) end
if leases then
  redis.call('zrem', leases, ARGV[1])
  local deepest = 0
  for holder in pairs(reply >= 0 and sweepHolders(lock, leases, (clock())) or {}) do deepest = math.max(deepest, depthOf(holder)) end
  -- A holder that outlasted those around it has kept their importers waiting too.
  for i = 5, #KEYS do
    if depthOf(ARGV[1]) - (i - 4) > deepest then wakeFirst(ARGV[2], ARGV[4], KEYS[i], 1) end
  end
end
if not held then
  leave(KEYS[2], ARGV[1])
elseif reply ~= HELD or redis.pcall('exists', lock) ~= 1 then
  announce(ARGV[3], ARGV[4], '0', ARGV[7])
  wakeFirst(ARGV[2], ARGV[4], KEYS[4], 1)
end
wakeFirst(ARGV[2], ARGV[4], KEYS[2], 1)
return reply
