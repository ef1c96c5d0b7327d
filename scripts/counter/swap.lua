-- Replaces the value of an atomic long, always or only if it is the expected one.
-- KEYS[1]  the counter
-- ARGV[1]  the new value, an int64
-- ARGV[2]  optional: the expected value
-- Reply    the value found, as text, "0" if it was absent; nil if the key has a TTL, and so is no counter.
--          INCRBY's own error, with nothing changed, on a value that is no int64
-- NOT safe to run twice.
if redis.call('pttl', KEYS[1]) >= 0 then return false end
local found = redis.call('get', KEYS[1])
if found then
  redis.call('incrby', KEYS[1], '0') -- never overwrite what is not a number
else
  found = '0'
end
if not ARGV[2] or ARGV[2] == found then
  redis.call('set', KEYS[1], ARGV[1])
end
return found
