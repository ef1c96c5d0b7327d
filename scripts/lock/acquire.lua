-- Takes a lock if it is free and no live waiter is ahead.
-- KEYS: lock, [queue, [fencing counter]]
-- ARGV: owner, lease in ms, ms that a place in the queue lasts or 0, source of tokens or ""
-- Reply: the token, or 0 if unfenced; else {"busy" | "foreign" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own field.
local lock, owner = KEYS[1], ARGV[1]

local repeated = false
if redis.call('exists', lock, KEYS[2] or lock) > 0 then
  repeated = redis.call('hexists', lock, owner) == 1
  if not repeated then
    --include queue
    local first, ttl = isFirst(), redis.call('pttl', lock)
    if ttl ~= -2 then
      --include owners
      -- Only the first waiter needs to hear Java's release.
      local reason = first and obstacle(ttl) or 'busy'
      return reason == 'kind' and {reason, -1} or refuse(reason, ttl)
    end
    if not first then return refuse('busy') end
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
