-- Needs clock and holdkeys. KEYS[1] is a read-write lock in read mode, and KEYS[3] its readers' deadlines.
local function hasLiveHoldKey(reader, count)
  for i = 1, tonumber(count) or 0 do
    if redis.pcall('exists', holdKey(KEYS[1], reader, i)) ~= 0 then return true end
  end
  return false
end

-- Removes the dead readers, and the lock if they were all. Returns whether it is free, and whether Java reads on.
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
    local fields = redis.call('hgetall', lock)
    for i = 1, #fields, 2 do
      local reader = fields[i]
      if reader ~= 'mode' and not redis.call('zscore', leases, reader) then
        if hasLiveHoldKey(reader, fields[i + 1]) then foreign = true else redis.call('hdel', lock, reader) end
      end
    end
  end
  if redis.call('hlen', lock) > 1 then return false, foreign end
  redis.call('del', lock, leases or lock)
  return true, false
end
