-- Sets the TTL of an atomic long.
-- KEYS[1]  the counter
-- ARGV[1]  the TTL in ms, above 0
-- Reply    1, or 0 if it is absent. WRONGTYPE, with nothing changed, if it is no int64
-- NOT safe to run twice: it may meet a counter that was set or made anew since.
local key, ttl = KEYS[1], ARGV[1]
--include long
local found, wrong = longOf(key)
if wrong then return wrong end
return found and redis.call('pexpire', key, ttl) or 0
