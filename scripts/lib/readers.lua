--include owners
--include holdkeys
--include javareaders

-- Removes the readers of leash's that have no hold key, until it meets one that lives. Returns whether that one is Java's.
local function sweepUndated(lock)
  local cursor = '0'
  repeat
    local page, living = redis.call('hscan', lock, cursor, 'count', '16'), false
    for i = 1, #page[2], 2 do
      local reader = page[2][i]
      if makerOf(reader) ~= 'leash' then
        if reader ~= 'mode' then return true end
      elseif redis.pcall('exists', holdKey(lock, reader, 1)) == 0 then
        redis.call('hdel', lock, reader)
      else
        living = true
      end
    end
    cursor = page[1]
  until living or cursor == '0'
  return false
end

-- Removes leash's dead readers from a lock in read mode, and the lock if they were all. leases holds their deadlines, and may be nil.
-- Returns whether the lock is free, and whether only Java is sure to read on.
-- Java's readers go all together, when the TTL that they gave the hash has run out.
local function sweepReaders(lock, leases, now)
  local dated, foreign = nil, false
  if leases then
    -- In a migrating slot, a key that has just been emptied gives an error.
    for _, reader in ipairs(redis.pcall('zrangebyscore', leases, '-inf', now) or {}) do
      redis.call('hdel', lock, reader)
      redis.call('zrem', leases, reader)
    end
    dated = redis.pcall('zcard', leases)
  end
  -- While one deadline stands, the others need no look. A reader without one lost it with the whole key.
  if dated == 0 and redis.call('hlen', lock) > 1 then foreign = sweepUndated(lock) end
  if foreign then
    if not outlivedJava(lock, now) then return false, true end
  elseif redis.call('hlen', lock) > 1 then
    return false, false
  end
  redis.call('del', lock, type(dated) == 'number' and leases or lock)
  return true, false
end
