-- A lock's name is its key, so an application may write its own data to a key that is held.
-- A step that finds such data takes the lock's TTL off the key, and says so in its reply.
-- The replies say what the step found of its owner. So HELD is also that of a release that has succeeded.
local HELD, GONE, HELD_WITH_DATA, REPLACED_BY_DATA = 1, 0, -1, -2

-- Removes the key's TTL, unless that is well above the longest lease in ms: then the application has set it.
-- Without a lease it always does.
local function keepData(key, lease)
  if not lease or redis.call('pttl', key) <= lease + 1000 then redis.call('persist', key) end
  return HELD_WITH_DATA
end

-- Returns the reply for an owner that is not in the key. A lock has the given type, and always a TTL.
local function notHeld(key, lockType)
  local found = redis.call('type', key).ok
  if found == 'none' or found == lockType and redis.call('pttl', key) ~= -1 then return GONE end
  return REPLACED_BY_DATA
end
