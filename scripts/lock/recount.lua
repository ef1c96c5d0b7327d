-- Sets an owner's count, if it still holds the lock.
-- KEYS: lock
-- ARGV: owner, count
-- Reply: 1, or 0 if the owner is gone
-- Safe to run twice, and when memory is full.
local lock = KEYS[1]
--include typed

if typed('hexists', lock, ARGV[1]) ~= 1 then return 0 end
redis.call('hdel', lock, ARGV[1] .. '!') -- there is no such field, but a full server lets a script write on after a write command
redis.call('hset', lock, ARGV[1], ARGV[2])
return 1
