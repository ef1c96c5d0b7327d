-- Adds an importer to a lock, while its exporter is there and no importer as deep or deeper is.
-- KEYS: lock, queue of the importers of this depth, holders' deadlines, the lock's queue
-- ARGV: owner ending in "." and its depth, lease in ms, ms that a place in the queue lasts or 0, exporter,
--       "inside" if the owner stands in for a hold that has its turn already, or ""
-- Reply: 0; else {"busy" | "gone" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own field.
local lock, queue, leases, owner, place, exporter = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[3], ARGV[4]
--include queue
local now = clock()
--include importers
--include extend

if typed('hexists', lock, exporter) == 1 and sample(lock, false).data then return {'kind', -1} end
local deadlines = sweepHolders(lock, leases, now)
if not deadlines[owner] then
  if redis.pcall('hexists', lock, exporter) ~= 1 then return {'gone', -1} end
  if ARGV[5] == '' then
    local first = not behind(queue, owner)
    for holder, deadline in pairs(deadlines) do
      if depthOf(holder) >= depthOf(owner) then return refuse(queue, owner, place, 'busy', deadline - now) end
    end
    if not first then return refuse(queue, owner, place, 'busy') end
    leave(queue, owner)
  end
  if not deadlines[exporter] then
    -- Until now the key's TTL was the exporter's own. From here on importers extend it too.
    local ttl = redis.call('pttl', lock)
    redis.call('zadd', leases, now + ttl + 1, exporter)
    extend(leases, ttl + 1)
  end
  redis.call('hset', lock, owner, '1')
end

extend(lock, ARGV[2])
redis.call('zadd', leases, now + ARGV[2], owner)
extend(leases, ARGV[2])
return 0
