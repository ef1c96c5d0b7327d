-- Takes a mutex if it is free and no live waiter is ahead. An owner that finds its own value is granted again.
-- KEYS: mutex, [queue, [fencing counter]]
-- Own ARGV: source of tokens or ""
--step acquire
local mutex, queue, counter, tokenSource = KEYS[1], KEYS[2], KEYS[3], ARGV[4]

local function take(token)
  redis.call('set', mutex, owner, 'px', lease)
  return token
end

local mayTake = redis.call('exists', mutex, queue or mutex) == 0 or redis.call('get', mutex) == owner
if mayTake and not counter then return take(0) end
--include fence
if mayTake then return take(nextToken(counter, tokenSource)) end

--include queue
--include ttl
local ttl = ttlOf(mutex)
if ttl == -1 then return {'kind', -1} end
local wait = ttl ~= -2 and ttl or behind(queue, owner)
if wait then return refuse(queue, owner, entry, 'busy', wait) end
leave(queue, owner)
return take(nextToken(counter, tokenSource))
