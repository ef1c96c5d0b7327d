-- Takes waiters out of a queue, and wakes the first of the rest if it was not first before.
-- KEYS: [lock,] queue
-- ARGV: prefix of the wake channels, the slot's hash tag or "", waiters...
-- Reply: 1
-- Safe to run twice, and when memory is full.
--include leave
--include wake
local queue = KEYS[#KEYS]
local before = redis.call('zrange', queue, '0', '0')[1]
for i = 3, #ARGV do
  if not leave(queue, ARGV[i]) then before = nil end -- an attempt took it out, and woke nobody
end
local first = redis.call('zrange', queue, '0', '0')[1]
if first and first ~= before then wake(ARGV[1], ARGV[2], queue, first) end
return 1
