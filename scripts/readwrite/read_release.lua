-- Removes a reader from a lock, or else from its queue. The last live reader frees the lock.
-- KEYS: lock, [queue, readers' deadlines]
-- ARGV: owner, prefix of the wake channels, Java's channel or "", the slot's hash tag or ""
-- Reply: as lib/data.lua names them
-- Safe to run twice, and when memory is full.
local lock, owner = KEYS[1], ARGV[1]
--include data
--include readdata
--include sides
--include typed

local count = typed('hget', lock, owner)
local hasData = count and hasReadData(lock, KEYS[3])
if KEYS[3] then redis.call('zrem', KEYS[3], owner) end
if not count then
  --include leave
  leave(KEYS[2], owner)
  wakeNext(ARGV[2], ARGV[4], KEYS[2])
  return notHeld(lock, 'hash')
end

--include clock
--include readers
--include announce
redis.call('hdel', lock, owner)
if ARGV[3] ~= '' then deleteHoldKeys(lock, owner, 1, tonumber(count)) end
if hasData then
  local left = sample(lock, true)
  if not left.leash and not left.java and isMode(redis.call('hget', lock, 'mode')) then redis.call('hdel', lock, 'mode') end
  wakeNext(ARGV[2], ARGV[4], KEYS[2])
  return keepData(lock, LONGEST_READ)
end
local free, foreign = sweepReaders(lock, KEYS[3], (clock()))
if free then announce(ARGV[3], ARGV[4], '0') end
if free or foreign then wakeNext(ARGV[2], ARGV[4], KEYS[2]) end -- behind Java's readers, a writer must start to listen to Java
return HELD
