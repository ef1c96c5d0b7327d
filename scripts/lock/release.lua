-- Removes an owner from a lock, or else from its queue, and hands the lock to whoever is next, or wakes them.
-- KEYS: lock, [queue]
-- ARGV: owner, prefix of the wake channels, Java's channel or "", the slot's hash tag or "", lease in ms,
--       [what a hand-off passes on or "", ["fair"]]
-- Reply: as lib/data.lua names them, or 2 if the owner held the lock and somebody listens on Java's channel
--        After 2 it has woken nobody: the caller gives Java a head start, and then runs it again.
-- Safe to run twice, and when memory is full.
local lock, queue, owner, busy = KEYS[1], KEYS[2], ARGV[1], ARGV[6] ~= '' and ARGV[6]
--include typed
--include announce
local fields = typed('hlen', lock)
local first = queue and redis.call('zrange', queue, '0', '0')[1]
if not first and fields == 1 and redis.call('hdel', lock, owner) == 1 then
  return announce(ARGV[3], ARGV[4], '0', ARGV[7]) and 2 or 1
end

--include data
--include handoff
local held, reply = fields and redis.call('hexists', lock, owner) == 1, HELD
if not held then
  reply = notHeld(lock, 'hash')
  leave(queue, owner)
  if first == owner then first = (redis.pcall('zrange', queue, '0', '0') or {})[1] end
elseif fields > 1 then
  --include owners
  if sample(lock, false).data then reply = keepData(lock, ARGV[5]) end
end
if reply == HELD and announce(ARGV[3], ARGV[4], '0', ARGV[7]) then
  redis.call('hdel', lock, owner)
  return 2
end

-- The heir goes in before the owner goes out: in a migrating slot, a key that has just been emptied gives an error.
local function write(ms)
  redis.call('hset', lock, first, '1')
  redis.call('pexpire', lock, ms)
end
local handed = first and busy and fields == (held and 1 or 0) and handOff(ARGV[2], ARGV[4], queue, first, 1, busy, write)
if held then redis.call('hdel', lock, owner) end
if first and not handed then wake(ARGV[2], ARGV[4], queue, first) end
return reply
