-- Takes a permit if more are free than live waiters are ahead.
-- KEYS: semaphore, [queue]
-- ARGV: owner, lease in ms, ms that a place in the queue lasts or 0, permits
-- Reply: 0; else {"busy" | "kind", ms until the obstacle expires or -1}, or {"permits", the number in use}
-- Safe to run twice: the owner finds its own member.
local semaphore, owner, permits = KEYS[1], ARGV[1], tonumber(ARGV[4])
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

if taken == 0 or not redis.call('zscore', semaphore, owner) then
  dropDead()
  if taken >= permits then
    return refuse('busy', redis.call('zrange', semaphore, 1, 1, 'withscores')[2] - now)
  end
  local ahead = queue and (redis.call('zrank', queue, owner) or redis.call('zcount', queue, '-inf', '(0')) or 0
  if taken + ahead >= permits then return refuse('busy') end
  leave(owner)
end

--include extend
redis.call('zadd', semaphore, -permits, 'leash:permits', now + ARGV[2], owner)
extend(semaphore, ARGV[2])
return 0
