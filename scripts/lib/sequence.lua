-- Reads and writes the counters of sequences. Numbers stay text throughout, because Lua rounds above 2^53.
-- Redisson's plain string has the definition "".

-- Only a may be negative.
local function below(a, b)
  return string.sub(a, 1, 1) == '-' or #a < #b or (#a == #b and a < b)
end

-- Returns "absent", "expiring" or "foreign". For a counter it returns "counter", its definition and its value,
-- and then the height that it had reached, if a rewind is recorded.
local function readCounter(key)
  local kind = redis.call('type', key).ok
  if kind == 'none' then return 'absent' end
  if redis.call('pttl', key) >= 0 then return 'expiring' end

  local definition, text
  if kind == 'string' then
    definition, text = '', redis.call('getrange', key, 0, 63)
  elseif kind == 'hash' then
    local fields = redis.call('hmget', key, 'definition', 'next')
    definition, text = fields[1] ~= '' and fields[1], fields[2]
  end
  if not definition or not text then return 'foreign' end
  if text == '0' or #text <= 20 and string.find(text, '^%-?[1-9]%d*$') then return 'counter', definition, text end
  local height, value = string.match(text, '^rewound from (%d+) to (%-?%d+)$')
  return height and 'counter' or 'foreign', definition, value, height
end

local function writeCounter(key, definition, text)
  if definition == '' then
    redis.call('set', key, text)
  else
    redis.call('hset', key, 'definition', definition, 'next', text)
  end
end

-- The record takes the number's place, so Java and earlier releases cannot count on from there either.
local function recordRewind(key, definition, value, height)
  writeCounter(key, definition, 'rewound from ' .. height .. ' to ' .. value)
end
