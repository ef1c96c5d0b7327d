-- Replaces the value of an atomic long: always, which drops its TTL, or only if it is the expected one, which keeps it.
-- KEYS[1]  the counter
-- ARGV[1]  the new value, an int64
-- ARGV[2]  the expected value, or "" for any
-- Reply    the value found, as text, or nil if it was absent. WRONGTYPE, with nothing changed, if it is no int64
-- NOT safe to run twice.
local key, value, expected = KEYS[1], ARGV[1], ARGV[2]
--include long
local keepsTTL = expected ~= '' and redis.call('pttl', key) >= 0
local found, wrong = longOf(key)
if wrong then return wrong end
if expected ~= '' and expected ~= (found or '0') then return found end

if found and keepsTTL then
  redis.call('set', key, value, 'keepttl')
  -- Kvrocks and miniredis expire keys in the middle of a script. The write must not bring this one back for good.
  if redis.call('pttl', key) == -1 then redis.call('del', key) end
else
  redis.call('set', key, value)
end
return found
