-- Returns an atomic long's value as text, or false if it is absent. If INCRBY would not take it, the second result is the error to reply.
local function longOf(key)
  local value = redis.call('get', key)
  if not value or value == '0' then return value end
  -- Lua rounds above 2^53, so the digits are compared as text.
  local sign, digits = string.match(value, '^(%-?)([1-9]%d*)$')
  local most = sign == '-' and '9223372036854775808' or '9223372036854775807'
  if digits and (#digits < #most or #digits == #most and digits <= most) then return value end
  return value, redis.error_reply('WRONGTYPE not an int64')
end
