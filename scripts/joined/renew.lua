-- Extends the locks that importers or exporters still hold.
-- KEYS: for each lock, itself and its holders' deadlines
-- ARGV: for each lock, the owner and its lease in ms
-- Reply: for each lock, 1, or 0 if the owner is gone
-- Safe to run twice, and when memory is full.
--include clock
--include extend
local held, now = {}, clock()
for i = 1, #KEYS, 2 do
  local lock, leases, owner, lease = KEYS[i], KEYS[i + 1], ARGV[i], ARGV[i + 1]
  local present = redis.pcall('hexists', lock, owner) == 1
  table.insert(held, present and 1 or 0)
  if present then
    extend(lock, lease)
    redis.call('zadd', leases, math.max(now + lease, tonumber(redis.call('zscore', leases, owner) or 0)), owner)
    extend(leases, lease)
  end
end
return held
