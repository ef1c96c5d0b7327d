-- Takes a lock if it is free and no live waiter is ahead.
-- KEYS: lock, [queue, [fencing counter]]
-- ARGV: owner, lease in ms, ms that a place in the queue lasts or 0, source of tokens or ""
-- Reply: the token, or 0 if unfenced; else {"busy" | "foreign" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own field.
local lock, owner = KEYS[1], ARGV[1]

local repeated = false
if redis.call('exists', lock, KEYS[2] or lock) > 0 then
  local ttl = redis.call('pttl', lock)
  repeated = ttl ~= -2 and redis.call('hexists', lock, owner) == 1
  if not repeated then
    --include queue
    local wait = behind()
    if wait then return refuse('busy', ttl == -2 and wait or ttl) end
    if ttl ~= -2 then
      --include owners
      local reason = obstacle(ttl) -- only the first waiter needs to hear Java's release
      return reason == 'kind' and {reason, -1} or refuse(reason, ttl)
    end
    leave(owner)
  end
end

local token = 0
if KEYS[3] then
  --include fence
end
if repeated then
  --include extend
  extend(lock, ARGV[2])
else
  redis.call('hset', lock, owner, '1')
  redis.call('pexpire', lock, ARGV[2])
end
return token
