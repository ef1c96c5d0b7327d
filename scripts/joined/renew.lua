-- Extends the locks that importers still hold.
-- KEYS: for each lock, itself and its importers' deadlines
-- ARGV: for each lock, the importer and its lease in ms
-- Reply: for each lock, 1, or 0 if the importer is gone
-- Safe to run twice, and when memory is full.
--include clock
--include extend
local held = {}
for i = 1, #KEYS, 2 do
  local lock, leases, owner, lease = KEYS[i], KEYS[i + 1], ARGV[i], ARGV[i + 1]
  local present = redis.pcall('hexists', lock, owner) == 1
  table.insert(held, present and 1 or 0)
  if present then
    extend(lock, lease)
    redis.call('zadd', leases, now + lease, owner)
    extend(leases, lease)
  end
end
return held
