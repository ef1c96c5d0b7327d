-- Takes a lock if it is free and no live waiter is ahead. An owner that finds its own field is granted again.
-- KEYS: lock, [queue, [fencing counter]]
-- Own ARGV: source of tokens or "", [waiters that have left...]
-- Own reply: {"busy", ms, the first waiter} if that waiter is the obstacle
--step acquire
local lock, queue, counter, tokenSource, firstLeaving = KEYS[1], KEYS[2], KEYS[3], ARGV[4], 5

local function take(token)
  redis.call('hset', lock, owner, '1')
  redis.call('pexpire', lock, lease)
  return token
end

local present = redis.call('exists', lock, queue or lock)
if present == 0 and not counter then return take(0) end
--include fence
if present == 0 then return take(nextToken(counter, tokenSource)) end

--include extend
--include owners
--include queue
--include ttl
local ttl = present == 2 and redis.call('pttl', lock) or ttlOf(lock)
local fields = ttl ~= -2 and redis.call('hmget', lock, owner, 'mode', 'kind') or {}
if fields[2] or fields[3] then return {'kind', -1} end -- Other kinds share the queue, so this cannot wait until the owner is first.
if fields[1] then
  local token = nextToken(counter, tokenSource)
  leave(queue, owner) -- A Fair owner that never heard of its grant has taken an entry since.
  extend(lock, lease)
  return token
end

for i = firstLeaving, #ARGV do leave(queue, ARGV[i]) end
local wait, first = behind(queue, owner)
if wait then return refuse(queue, owner, entry, 'busy', ttl == -2 and wait or ttl, first) end
if ttl ~= -2 then
  local reason = obstacle(lock, false) -- Only the first waiter needs to hear Java's release.
  return reason == 'kind' and {reason, -1} or refuse(queue, owner, entry, reason, ttl)
end
leave(queue, owner)
return take(nextToken(counter, tokenSource))
