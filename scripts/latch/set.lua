-- Sets the count of a latch that is open.
-- KEYS: latch
-- ARGV: count above 0, the slot's hash tag or "", Java's channel or ""
-- Reply: 1 if set, 0 if the latch has a count, -1 if the key is no latch
-- NOT safe to run twice: it would report 0, or close a latch that has opened since.
local latch, wanted, shard, javaChannel = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
--include announce
--include count
local count = countOf(latch)
if count == nil then return -1 end
if count then return 0 end
redis.call('set', latch, wanted)
announce(javaChannel, shard, '1')
return 1
