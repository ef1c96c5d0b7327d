-- Takes the write lock if nobody alive holds either side and no live waiter is ahead.
-- KEYS: lock, [queue, readers' deadlines]
-- ARGV: owner ending in ":write", lease in ms, ms that a place in the queue lasts or 0
-- Reply: 0; else {"busy" | "listen" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own field.
local lock, queue, owner, place = KEYS[1], KEYS[2], ARGV[1], ARGV[3]

if redis.call('exists', lock, queue or lock) > 0 then
  local fields = redis.call('hmget', lock, owner, 'mode')
  if fields[1] then
    --include extend
    extend(lock, ARGV[2])
    return 0
  end
  --include queue
  --include readers
  --include ttl
  local first, ttl = not behind(queue, owner), ttlOf(lock)
  local reason = ttl ~= -2 and (not isMode(fields[2]) and 'kind' or first and obstacle(lock, true)) or 'busy'
  if reason == 'kind' then return {reason, -1} end
  if first and fields[2] == 'read' then
    local free, foreign = sweepReaders(lock, KEYS[3], (clock()))
    if free then ttl = -2 elseif foreign then reason = 'listen' end
  end
  if ttl ~= -2 then return refuse(queue, owner, place, reason, ttl) end
  if not first then return refuse(queue, owner, place, 'busy') end
  leave(queue, owner)
end

redis.call('hset', lock, 'mode', 'write', owner, '1')
redis.call('pexpire', lock, ARGV[2])
return 0
