-- Takes a lock if it is free and no live waiter is ahead.
-- KEYS: lock, [queue, [fencing counter]]
-- ARGV: owner, lease in ms, ms that a place in the queue lasts or 0, source of tokens or "", [waiters that have left...]
-- Reply: the token, or 0 if unfenced; else {"busy" | "listen" | "kind", ms until the obstacle expires or -1, [the first waiter]}
-- Safe to run twice: the owner finds its own field.
local lock, queue, owner, place = KEYS[1], KEYS[2], ARGV[1], ARGV[3]

local repeated = false
local present = redis.call('exists', lock, queue or lock)
if present > 0 then
  --include ttl
  local ttl = present == 2 and redis.call('pttl', lock) or ttlOf(lock)
  local fields = ttl ~= -2 and redis.call('hmget', lock, owner, 'mode', 'kind') or {}
  if fields[2] or fields[3] then return {'kind', -1} end -- other kinds share the queue, so this cannot wait for the caller's turn
  repeated = fields[1]
  if not repeated then
    --include queue
    for i = 5, #ARGV do leave(queue, ARGV[i]) end
    local wait, first = behind(queue, owner)
    if wait then return refuse(queue, owner, place, 'busy', ttl == -2 and wait or ttl, first) end
    if ttl ~= -2 then
      --include owners
      local reason = obstacle(lock, false) -- only the first waiter needs to hear Java's release
      return reason == 'kind' and {reason, -1} or refuse(queue, owner, place, reason, ttl)
    end
    leave(queue, owner)
  end
end

local token = 0
if KEYS[3] then
  --include fence
  token = nextToken(KEYS[3], ARGV[4])
end
if repeated then
  --include extend
  extend(lock, ARGV[2])
else
  redis.call('hset', lock, owner, '1')
  redis.call('pexpire', lock, ARGV[2])
end
return token
