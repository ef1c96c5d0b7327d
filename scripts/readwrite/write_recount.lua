-- Sets a writer's counts for both sides, if it still holds the lock. It stays the writer until both are 0.
-- KEYS: lock
-- ARGV: owner ending in ":write", count of writes, count of reads
-- Reply: 1, or 0 if the owner is gone
-- Safe to run twice, and when memory is full.
local lock, writer = KEYS[1], ARGV[1]

--include typed
if typed('hexists', lock, writer) ~= 1 then return 0 end
redis.call('hdel', lock, writer .. '!') -- there is no such field, but a full server lets a script write on after a write command
redis.call('hset', lock, writer, math.max(tonumber(ARGV[2]), 1))
local reader = string.sub(writer, 1, -7)
if ARGV[3] == '0' then redis.call('hdel', lock, reader) else redis.call('hset', lock, reader, ARGV[3]) end
return 1
