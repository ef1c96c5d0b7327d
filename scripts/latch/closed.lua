-- Asks whether a latch is closed. If so, it has the next opening recorded, for a waiter that may look too late to see it.
-- KEYS: latch, [its last opening]
-- ARGV: two that it ignores, ms for which the waiter is expected back
-- Reply: {"open", 0}; {"kind", -1}; or {"listen", -1, [when the latch last opened in µs, or "0"]}
-- Safe to run twice.
--include count
local count = countOf(KEYS[1])
if count == nil then return {'kind', -1} end
if not count or tonumber(count) <= 0 then return {'open', 0} end
if not KEYS[2] then return {'listen', -1} end
local opened = redis.call('get', KEYS[2]) or '0'
redis.pcall('set', KEYS[2], opened, 'px', math.floor(tonumber(ARGV[3]))) -- a server that takes no writes can still be waited on
return {'listen', -1, opened}
