-- Takes the TTL off data that has replaced a lock and inherited its TTL, as with SET KEEPTTL.
-- A TTL that does not end with the lock's lease is the application's own, or that of another library's mutex, and stays.
-- KEYS: lock
-- ARGV: the ms that the lease would have left
-- Reply: 1 if the TTL was taken off, else 0
-- Safe to run twice, and works when memory is full.
local key, left = KEYS[1], tonumber(ARGV[1])
--include describe
local layout, ttl, _, holders = describe(key)
local isData = layout == 'other' or layout == 'mutex' and not makerOf(holders[1])
return isData and math.abs(ttl - left) <= 1000 and redis.call('persist', key) or 0
