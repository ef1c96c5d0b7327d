-- Takes waiters out of a queue, and wakes the first of the rest if it was not first before.
-- Only Fair waiters leave in this way. The others leave through their kind's release.
-- KEYS: [lock,] queue
-- ARGV: prefix of the wake channels, the slot's hash tag or "", waiters...
-- Reply: 1
-- Safe to run twice, and when memory is full.
local queue, wakePrefix, shard, firstWaiter = KEYS[#KEYS], ARGV[1], ARGV[2], 3
--include leave
--include wake
local before = redis.call('zrange', queue, '0', '0')[1]
for i = firstWaiter, #ARGV do
  if not leave(queue, ARGV[i]) then before = nil end -- An attempt took it out, and woke nobody.
end
local first = redis.call('zrange', queue, '0', '0')[1]
if first and first ~= before then wake(wakePrefix, shard, queue, first) end
return 1
