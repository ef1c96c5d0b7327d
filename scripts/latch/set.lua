-- Sets the count of a latch that is open.
-- KEYS: latch, [one that it ignores]
-- ARGV: count above 0, leash's channel, Java's channel or "", the slot's hash tag or ""
-- Reply: 1 if set, 0 if the latch has a count, -1 if the key is no latch
-- NOT safe to run twice: it would report 0, or close a latch that has opened since.
--include count
--include announce
local count = countOf(KEYS[1])
if count == nil then return -1 end
if count then return 0 end
redis.call('set', KEYS[1], ARGV[1])
announce(ARGV[3], ARGV[4], '1')
return 1
