-- Deletes a lock that the owner holds for writing, or else takes the owner out of the queue, and wakes whoever is next.
-- KEYS: lock, [queue, readers' deadlines]
-- ARGV: owner ending in ":write", prefix of the wake channels, Java's channel or "", the slot's hash tag or "", lease in ms
-- Reply: as lib/data.lua names them, or 2 if the owner held the lock and somebody listens on Java's channel
--        After 2 it has woken nobody: the caller gives Java a head start, and then runs it again.
-- Safe to run twice, and when memory is full.
local lock, owner = KEYS[1], ARGV[1]
--include sides
--include announce
--include data
--include leave
--include owners
--include typed
local reply = HELD
if typed('hexists', lock, owner) ~= 1 then
  reply = notHeld(lock, 'hash')
  leave(KEYS[2], owner)
elseif sample(lock, true).data then
  reply = keepData(lock, ARGV[5])
  if isMode(redis.call('hget', lock, 'mode')) then redis.call('hdel', lock, 'mode') end
  redis.call('hdel', lock, owner, string.sub(owner, 1, -7))
else
  redis.call('del', lock)
  if announce(ARGV[3], ARGV[4], '1') then return 2 end
end
wakeNext(ARGV[2], ARGV[4], KEYS[2])
return reply
