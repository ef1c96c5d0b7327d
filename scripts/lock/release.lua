-- Removes an owner from a lock, or else from its queue, and hands the lock to whoever is next, or wakes them.
-- KEYS: lock, [queue]
-- ARGV: owner, prefix of the wake channels, Java's channel or "", the slot's hash tag or "", [what a hand-off passes on or "", ["fair"]]
-- Reply: 0 if the owner did not hold the lock; else 1, or 2 if somebody listens on Java's channel
--        After 2 it has woken nobody: the caller gives Java a head start, and then runs it again.
-- Safe to run twice, and when memory is full.
local lock, queue, owner, busy = KEYS[1], KEYS[2], ARGV[1], ARGV[5] ~= '' and ARGV[5]
--include announce
local first = queue and redis.call('zrange', queue, '0', '0')[1]
if not first then
  if redis.pcall('hdel', lock, owner) ~= 1 then return 0 end
  return announce(ARGV[3], ARGV[4], '0', ARGV[6]) and 2 or 1
end

--include handoff
local held = redis.pcall('hexists', lock, owner) == 1
if not held then
  leave(queue, owner)
  if first == owner then first = (redis.pcall('zrange', queue, '0', '0') or {})[1] end
elseif announce(ARGV[3], ARGV[4], '0', ARGV[6]) then
  redis.call('hdel', lock, owner)
  return 2
end

-- The heir goes in before the owner goes out: in a migrating slot, a key that has just been emptied gives an error.
local function write(ms)
  redis.call('hset', lock, first, '1')
  redis.call('pexpire', lock, ms)
end
local handed = first and busy and redis.pcall('hlen', lock) == (held and 1 or 0)
  and handOff(ARGV[2], ARGV[4], queue, first, 1, busy, write)
if held then redis.call('hdel', lock, owner) end
if first and not handed then wake(ARGV[2], ARGV[4], queue, first) end
return held and 1 or 0
