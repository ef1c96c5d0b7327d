-- Takes or renews places in a queue. New ones arrive in the given order.
-- KEYS: [lock,] queue
-- ARGV: ms that a place lasts with its flags as the fraction, waiters...
-- Reply: 1
-- Safe to run twice.
--include queue
local queue, now, micros = KEYS[#KEYS], clock()
local deadline = now + ARGV[1]
for from = 2, #ARGV, 500 do
  local arrivals, deadlines = {}, {}
  for i = from, math.min(from + 499, #ARGV) do
    local at = 2 * (i - from)
    arrivals[at + 1], arrivals[at + 2] = string.format('%.0f', arrival(micros) + i - 2), ARGV[i]
    deadlines[at + 1], deadlines[at + 2] = deadline, '!' .. ARGV[i]
  end
  redis.call('zadd', queue, unpack(deadlines))
  redis.call('zadd', queue, 'nx', unpack(arrivals))
end
redis.call('pexpire', queue, math.floor(tonumber(ARGV[1])))
return 1
