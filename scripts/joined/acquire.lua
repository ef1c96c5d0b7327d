-- Adds an importer to a lock, while its exporter is there and no importer as deep or deeper is.
-- KEYS: lock, queue of the importers of this depth, importers' deadlines, the lock's queue
-- ARGV: owner ending in "." and its depth, lease in ms, ms that a place in the queue lasts or 0, exporter
-- Reply: 0; else {"busy" | "gone", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own field.
local lock, leases, owner = KEYS[1], KEYS[3], ARGV[1]
--include queue
--include importers

local importers = sweepImporters()
if not importers[owner] then
  if redis.pcall('hexists', lock, ARGV[4]) ~= 1 then return {'gone', -1} end
  local first = isFirst()
  for importer, deadline in pairs(importers) do
    if depthOf(importer) >= depthOf(owner) then return refuse('busy', deadline - now) end
  end
  if not first then return refuse('busy') end
  leave(owner)
  redis.call('hset', lock, owner, '1')
end

--include extend
extend(lock, ARGV[2])
redis.call('zadd', leases, now + ARGV[2], owner)
extend(leases, ARGV[2])
return 0
