-- Extends the mutexes that their owners still hold.
-- KEYS: the mutexes
-- ARGV: for each mutex, its owner and its lease in ms
-- Reply: for each mutex, 1, or 0 if the owner is gone
-- Safe to run twice, and when memory is full.
--include extend
local held = {}
for i, mutex in ipairs(KEYS) do
  held[i] = redis.pcall('get', mutex) == ARGV[2 * i - 1] and 1 or 0
  if held[i] == 1 then extend(mutex, ARGV[2 * i]) end
end
return held
