-- Returns a latch's count as text, or false if it is absent. If the key is no count, the second result is the error to reply.
local function countOf(latch)
  local count = redis.call('get', latch)
  return count, count and not string.find(count, '^%-?%d+$') and redis.error_reply('WRONGTYPE not a latch')
end
