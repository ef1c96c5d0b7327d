-- Raises a counter, and never lowers it. It may create the counter, which claims the key for its definition.
-- Numbers stay text throughout, because Lua rounds above 2^53.
-- KEYS[1]  the counter
-- KEYS[2]  only to adopt a string as a hash: a scratch key in the same slot
-- ARGV[1]  the definition that its hash must hold; "" for Redisson's plain string
-- ARGV[2]  the least value that it is to have
-- ARGV[3]  "raise" needs it to exist; "create" does not; "adopt" is "create" that also
--          takes over a string holding the last ID used, rather than the next
-- ARGV[4]  "" unless the counter follows the clock; else the part of ARGV[2] that must not lie beyond the clock
-- Reply    {"ok", counter}, always after a write, so that WAIT covers it
--          {"absent"}, {"foreign"} or {"future"}, with nothing changed
-- Safe to run twice: at worst, adopting skips one more ID.
local key, definition, least, mode, asked = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local plain = definition == ''

-- Only a may be negative.
local function below(a, b)
  return string.sub(a, 1, 1) == '-' or #a < #b or (#a == #b and a < b)
end

local kind = redis.call('type', key).ok
local adopting = kind == 'string' and mode == 'adopt'
local value
if kind == 'none' then
  if mode == 'raise' then return {'absent'} end
  value = '0'
elseif kind == 'string' and (plain or adopting) then
  value = redis.call('get', key)
elseif kind == 'hash' and not plain then
  local fields = redis.call('hmget', key, 'definition', 'next')
  value = fields[1] == definition and fields[2]
end
if not value or not (value == '0' or string.find(value, '^%-?[1-9]%d*$')) or kind ~= 'none' and redis.call('pttl', key) >= 0 then
  return {'foreign'}
end

if asked ~= '' then
  --include clock
  local _, micros = clock()
  local present = string.format('%d', micros)
  if below(present, asked) and below(value, asked) then return {'future'} end
  if adopting and not below(value, present) then return {'future'} end
  -- Whatever was handed out before the counter vanished lies behind the clock.
  if kind ~= 'hash' and below(least, present) then least = present end
end

if adopting then
  if below(value, '9223372036854775807') then
    redis.call('incr', key)
    value = redis.call('get', key)
  else
    value = '9223372036854775808'
  end
end
if below(value, least) then value = least end

if plain then
  redis.call('set', key, value)
elseif adopting then
  -- Scripts do not roll back, so there is no step after which the counter is absent.
  redis.call('hset', KEYS[2], 'definition', definition, 'next', value)
  redis.call('rename', KEYS[2], key)
else
  redis.call('hset', key, 'definition', definition, 'next', value)
end
return {'ok', value}
