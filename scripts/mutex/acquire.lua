-- Takes a mutex if it is free and no live waiter is ahead.
-- KEYS: mutex, [queue, [fencing counter]]
-- ARGV: owner, lease in ms, ms that a place in the queue lasts or 0, source of tokens or ""
-- Reply: the token, or 0 if unfenced; else {"busy" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own value.
local mutex, queue, owner, place = KEYS[1], KEYS[2], ARGV[1], ARGV[3]

if redis.call('exists', mutex, queue or mutex) > 0 and redis.call('get', mutex) ~= owner then
  --include ttl
  local ttl = ttlOf(mutex)
  if ttl == -1 then return {'kind', -1} end
  --include queue
  if ttl ~= -2 then return refuse(queue, owner, place, 'busy', ttl) end
  local wait = behind(queue, owner)
  if wait then return refuse(queue, owner, place, 'busy', wait) end
  leave(queue, owner)
end

local token = 0
if KEYS[3] then
  --include fence
  token = nextToken(KEYS[3], ARGV[4])
end
redis.call('set', mutex, owner, 'px', ARGV[2])
return token
