-- Extends the mutexes that their owners still hold.
-- KEYS: the mutexes
-- ARGV: for each mutex, its owner and its lease in ms
-- Reply: for each lock, one of those that lib/data.lua names
-- Safe to run twice, and when memory is full.
--include appended
--include data
--include extend
--include typed
local replies = {}
for i, mutex in ipairs(KEYS) do
  local owner, value = ARGV[2 * i - 1], typed('get', mutex)
  if value == owner then
    replies[i] = HELD
    extend(mutex, ARGV[2 * i])
  else
    replies[i] = appendedTo(owner, value) and keepData(mutex, ARGV[2 * i]) or notHeld(mutex, 'string')
  end
end
return replies
