-- Takes a permit if more are free than live waiters are ahead, and further ones as far as that leaves one for every other waiter.
-- KEYS: semaphore, [queue]
-- ARGV: first owner, lease in ms, ms that a place in the queue lasts or 0, how many owners, stem and first serial of the others, permits
-- Reply: {"granted", how many}; else {"busy" | "kind", ms until the obstacle expires or -1}, or {"permits", the number in use}
-- Safe to run twice: each owner finds its own member.
local semaphore, queue = KEYS[1], KEYS[2]
local owner, lease, place, wanted, permits = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[7])
--include queue
local now = clock()

local taken = 0
if redis.call('exists', semaphore) == 1 then
  local defined = -tonumber(redis.call('zscore', semaphore, 'leash:permits') or 0)
  if defined <= 0 then return {'kind', -1} end
  redis.call('zremrangebyscore', semaphore, 0, now)
  taken = redis.call('zcard', semaphore) - 1
  if taken > 0 and defined ~= permits then return {'permits', defined} end
end

local repeated = taken > 0 and redis.call('zscore', semaphore, owner)
if not repeated then
  dropDead(queue)
  if taken >= permits then
    return refuse(queue, owner, place, 'busy', redis.call('zrange', semaphore, 1, 1, 'withscores')[2] - now)
  end
  local ahead = queue and (redis.call('zrank', queue, owner) or redis.call('zcount', queue, '-inf', '(0')) or 0
  if taken + ahead >= permits then return refuse(queue, owner, place, 'busy') end
  leave(queue, owner)
end

--include company
--include extend
local others = wanted > 1 and queue and redis.call('zcount', queue, '-inf', '(0') or 0
local granted = 0
redis.call('zadd', semaphore, -permits, 'leash:permits')
for i = 1, wanted do
  local holder = ownerAt(i, owner, ARGV[5], ARGV[6])
  if i > 1 and taken + others >= permits and not (repeated and redis.call('zscore', semaphore, holder)) then break end
  taken, granted = taken + redis.call('zadd', semaphore, now + lease, holder), i
end
extend(semaphore, lease)
return {'granted', granted}
