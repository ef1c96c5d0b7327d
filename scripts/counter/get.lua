-- Reads an atomic long.
-- KEYS[1]  the counter
-- Reply    its value as text, "0" if it is absent; nil if the key has a TTL, and so is no counter
-- Safe to run twice.
if redis.call('pttl', KEYS[1]) >= 0 then return false end
return redis.call('get', KEYS[1]) or '0'
