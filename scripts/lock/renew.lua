-- Extends the locks that their owners still hold.
-- KEYS: the locks
-- ARGV: for each lock, its owner and its lease in ms
-- Reply: for each lock, one of those that lib/data.lua names
-- Safe to run twice, and when memory is full.
--include data
--include extend
--include owners
--include typed
local replies = {}
for i, lock in ipairs(KEYS) do
  if typed('hexists', lock, ARGV[2 * i - 1]) ~= 1 then
    replies[i] = notHeld(lock, 'hash')
  elseif redis.call('hlen', lock) > 1 and sample(lock, false).data then
    replies[i] = keepData(lock, ARGV[2 * i])
  else
    replies[i] = HELD
    extend(lock, ARGV[2 * i])
  end
end
return replies
