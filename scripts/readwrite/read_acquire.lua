-- Adds one or more readers, unless a writer holds the lock or waits ahead of the first.
-- KEYS: lock, queue, readers' deadlines
-- ARGV: first owner, lease in ms, ms that a place in the queue lasts or 0, how many owners, "hold keys" or ""
-- Reply: {"granted", how many}; else {"busy" | "listen" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the first owner finds its own field.
local lock, queue, leases = KEYS[1], KEYS[2], KEYS[3]
local owner, lease, place, wanted = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
--include queue
--include ttl
--include readdata

local mode = redis.call('hget', lock, 'mode')
local ttl = mode ~= 'read' and ttlOf(lock)
if ttl and ttl ~= -2 then
  local reason = mode == 'write' and obstacle(lock, true) or 'kind'
  return reason == 'kind' and {reason, -1} or refuse(queue, owner, place, reason, ttl)
end
if not ttl and hasReadData(lock, leases) then return {'kind', -1} end
if redis.call('hexists', lock, owner) == 0 and redis.call('exists', queue) == 1 then
  --include sides
  dropDead(queue)
  local _, writer = leadingReaders(queue, owner)
  if writer then return refuse(queue, owner, place, 'busy') end
  leave(queue, owner)
end

--include company
--include extend
--include holdkeys
redis.call('hset', lock, 'mode', 'read')
for i = 1, wanted do
  local reader = ownerAt(owner, i)
  redis.call('hsetnx', lock, reader, '1')
  redis.call('zadd', leases, clock() + lease, reader)
  if ARGV[5] ~= '' then setHoldKeys(lock, reader, 1, 1, lease) end
end
if ARGV[5] ~= '' and not ttl then
  --include javareaders
  extendBesideJava(lock, leases, lease, (clock()))
else
  extend(lock, lease)
end
extend(leases, lease)
return {'granted', wanted}
