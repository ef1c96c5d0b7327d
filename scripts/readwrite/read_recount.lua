-- Sets a reader's count and its hold keys, if it still holds the lock.
-- KEYS: lock
-- ARGV: owner, 0, count, "hold keys" or ""
-- Reply: 1, or 0 if the owner is gone
-- Safe to run twice, and when memory is full.
local lock, owner, count = KEYS[1], ARGV[1], tonumber(ARGV[3])

--include typed
local before = typed('hget', lock, owner)
if not before then return 0 end
--include holdkeys
-- A full server lets a script write on once it has written. A TTL written back could move the expiry that javareaders has noted.
redis.call('hdel', lock, owner .. '!')
redis.call('hset', lock, owner, count)
if ARGV[4] == '' then return 1 end
deleteHoldKeys(lock, owner, count + 1, tonumber(before))
local left = redis.pcall('pttl', holdKey(lock, owner, 1))
if type(left) == 'number' and left > 0 then setHoldKeys(lock, owner, before + 1, count, left) end
return 1
