-- The latch's count in KEYS[1] as text, false if absent. What is not a count ends the script.
local count = redis.call('get', KEYS[1])
if count and not string.find(count, '^%-?%d+$') then return redis.error_reply('WRONGTYPE not a latch') end
