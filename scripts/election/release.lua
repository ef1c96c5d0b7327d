-- Takes the owner out of office, and tells the watchers, or else out of the queue. It wakes the next candidate.
-- KEYS: election, [queue]
-- ARGV: owner, prefix of the wake channels, watchers' channel, the slot's hash tag or ""
-- Reply: 1 if the owner was in office, else 0
-- Safe to run twice, and when memory is full.
--include announce
--include leave
--include wake
local led = redis.pcall('hexists', KEYS[1], ARGV[1]) == 1
if led then
  redis.call('del', KEYS[1])
  announce(ARGV[3], ARGV[4], '0')
else
  leave(KEYS[2], ARGV[1])
end
wakeFirst(ARGV[2], ARGV[4], KEYS[2], 1)
return led and 1 or 0
