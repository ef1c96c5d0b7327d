-- Adds to an atomic long.
-- KEYS[1]  the counter
-- ARGV[1]  the amount, an int64
-- Reply    the new value as text; nil if the key has a TTL, and so is no counter.
--          INCRBY's own error, with nothing changed, on overflow or a value that is no int64
-- NOT safe to run twice.
if redis.call('pttl', KEYS[1]) >= 0 then return false end
redis.call('incrby', KEYS[1], ARGV[1]) -- Lua would round its reply above 2^53
return redis.call('get', KEYS[1])
