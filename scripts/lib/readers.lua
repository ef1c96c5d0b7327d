-- Needs clock, owners and holdkeys. KEYS[1] is a read-write lock in read mode, and KEYS[3] its readers' deadlines.
-- Removes leash's dead readers, and the lock if they were all. Returns whether it is free, and whether Java reads on.
-- Java's readers go with the hash's TTL: Redisson 3.52 lets the hold keys of live ones expire.
local function sweepReaders()
  local lock, leases, foreign = KEYS[1], KEYS[3], false
  if leases then
    -- In a migrating slot, a key that has just been emptied gives an error.
    for _, reader in ipairs(redis.pcall('zrangebyscore', leases, '-inf', now) or {}) do
      redis.call('hdel', lock, reader)
      redis.call('zrem', leases, reader)
    end
    if type(redis.pcall('zcard', leases)) ~= 'number' then leases = nil end
  end
  if leases and redis.call('hlen', lock) - 1 ~= redis.call('zcard', leases) then
    for _, reader in ipairs(redis.call('hkeys', lock)) do
      if not madeByLeash(reader) then
        foreign = foreign or reader ~= 'mode'
      elseif not redis.call('zscore', leases, reader) and redis.pcall('exists', holdKey(lock, reader, 1)) == 0 then
        redis.call('hdel', lock, reader) -- its deadline expired with the whole key
      end
    end
  end
  if redis.call('hlen', lock) > 1 then return false, foreign end
  redis.call('del', lock, leases or lock)
  return true, false
end
