-- Extends the locks that their owners still hold. It serves write locks too.
-- KEYS: the locks
-- ARGV: for each lock, its owner and its lease in ms
-- Reply: for each lock, 1, or 0 if the owner is gone
-- Safe to run twice, and when memory is full.
--include extend
local held = {}
for i, lock in ipairs(KEYS) do
  held[i] = redis.pcall('hexists', lock, ARGV[2 * i - 1]) == 1 and 1 or 0
  if held[i] == 1 then extend(lock, ARGV[2 * i]) end
end
return held
