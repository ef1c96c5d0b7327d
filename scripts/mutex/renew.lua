-- Extends the mutexes that their owners still hold.
-- KEYS: the mutexes
-- ARGV: for each mutex, its owner and its lease in ms
-- Reply: for each lock, one of those that lib/data.lua names
-- Safe to run twice, and when memory is full.
--include mutex
--include extend
--include typed
local replies = {}
for i, mutex in ipairs(KEYS) do
  local owner, value = ARGV[2 * i - 1], typed('get', mutex)
  if value == owner then
    replies[i] = HELD
    extend(mutex, ARGV[2 * i])
  else
    replies[i] = notOwned(mutex, value, owner, ARGV[2 * i])
  end
end
return replies
