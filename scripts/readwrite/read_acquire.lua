-- Adds a reader, unless a writer holds the lock or waits ahead.
-- KEYS: lock, queue, readers' deadlines
-- ARGV: owner, lease in ms, ms that a place in the queue lasts or 0, "escorted" if the caller's turn has come already or ""
-- Reply: 0; else {"busy" | "foreign" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own field.
local lock, leases, owner = KEYS[1], KEYS[3], ARGV[1]
--include queue

local function writerAhead()
  dropDead()
  for _, waiter in ipairs(redis.call('zrangebyscore', queue, '-inf', '(0')) do
    if waiter == owner then return false end
    if string.sub(waiter, -6) == ':write' then return true end
  end
  return false
end

local mode, ttl = redis.call('hget', lock, 'mode'), redis.call('pttl', lock)
if ttl ~= -2 and mode ~= 'read' then
  --include owners
  local reason = obstacle(ttl)
  return reason == 'kind' and {reason, -1} or refuse(reason, ttl)
end
if redis.call('hexists', lock, owner) == 0 then
  if redis.call('exists', queue) == 1 then
    if ARGV[4] == '' and writerAhead() then return refuse('busy') end
    leave(owner)
  end
  redis.call('hset', lock, 'mode', 'read', owner, '1')
end

--include extend
--include holdkeys
extend(lock, ARGV[2])
redis.call('zadd', leases, clock() + ARGV[2], owner)
extend(leases, ARGV[2])
setHoldKeys(lock, owner, 1, 1, ARGV[2])
return 0
