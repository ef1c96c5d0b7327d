-- Reserves a range of integers from a counter, which holds the least one not yet reserved.
-- Numbers stay text throughout, because Lua rounds above 2^53.
-- KEYS[1]  the counter
-- ARGV[1]  the definition that its hash must hold; "" for Redisson's plain string
-- ARGV[2]  the caller's high-water mark: the counter was once this high
-- ARGV[3]  the least start of the range
-- ARGV[4]  the greatest start that leaves the caller enough IDs below 2^63
-- ARGV[5]  the width of the range
-- ARGV[6]  the greatest start for which start + width is an int64. From a later one, the range ends at 2^63
-- Reply    {"ok", start}
--          {"absent"}, {"foreign"}, {"rewound", counter} or {"overflow"}, with nothing changed
-- Safe to run twice: the first range becomes a gap.
local key, definition, mark, least, ceiling, width, lastWhole =
  KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], ARGV[6]
local plain = definition == ''

local kind = redis.call('type', key).ok
if kind == 'none' then return {'absent'} end
if redis.call('pttl', key) >= 0 or kind ~= (plain and 'string' or 'hash') then return {'foreign'} end

local value
if plain then
  value = redis.call('get', key)
else
  local fields = redis.call('hmget', key, 'definition', 'next')
  value = fields[1] == definition and fields[2]
end
if not value or not (value == '0' or string.find(value, '^%-?[1-9]%d*$')) then return {'foreign'} end

-- Only a may be negative.
local function below(a, b)
  return string.sub(a, 1, 1) == '-' or #a < #b or (#a == #b and a < b)
end
local function store(number)
  if plain then redis.call('set', key, number) else redis.call('hset', key, 'next', number) end
end

if mark ~= '0' and below(value, mark) then return {'rewound', value} end
local start = below(value, least) and least or value
if below(ceiling, start) then return {'overflow'} end

if below(lastWhole, start) then
  store('9223372036854775808')
else
  if start ~= value then store(start) end
  if plain then redis.call('incrby', key, width) else redis.call('hincrby', key, 'next', width) end
end
return {'ok', start}
