-- Adds or renews entries in a queue. New ones arrive in the given order.
-- KEYS: [lock,] queue
-- ARGV: ms that an entry lasts with its flags as the fraction, waiters...
-- Reply: 1
-- Safe to run twice.
local queue, entry, firstWaiter = KEYS[#KEYS], tonumber(ARGV[1]), 2
--include queue
local now, micros = clock()
local deadline = now + entry
for from = firstWaiter, #ARGV, 500 do
  local arrivals, deadlines = {}, {}
  for i = from, math.min(from + 499, #ARGV) do
    local at = 2 * (i - from)
    arrivals[at + 1], arrivals[at + 2] = string.format('%.0f', arrival(micros) + i - firstWaiter), ARGV[i]
    deadlines[at + 1], deadlines[at + 2] = deadline, '!' .. ARGV[i]
  end
  redis.call('zadd', queue, unpack(deadlines))
  redis.call('zadd', queue, 'nx', unpack(arrivals))
end
redis.call('pexpire', queue, math.floor(entry))
return 1
