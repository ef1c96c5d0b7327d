-- A lock's name is its key, so an application may write its own data to a key that is held.
-- A step that finds data beside its owner takes the lock's TTL off the key. One that finds data in place of the lock
-- cannot tell whose the TTL is, and leaves that to admin/keep_data.lua.
-- A reply says what the step found when it began, so a release that succeeds replies HELD.
local HELD, GONE, HELD_WITH_DATA, REPLACED_BY_DATA = 1, 0, -1, -2

-- Removes the key's TTL, unless that is well above the longest lease in ms: then the application has set it.
-- Without a lease it always does.
local function keepData(key, lease)
  if not lease or redis.call('pttl', key) <= lease + 1000 then redis.call('persist', key) end
  return HELD_WITH_DATA
end

-- Returns the reply for an owner that is not in the key. A lock has the given type, and always a TTL. A semaphore also has its total.
local function notHeld(key, lockType)
  local found = redis.call('type', key).ok
  local isLock = found == lockType and redis.call('pttl', key) ~= -1 and (found ~= 'zset' or redis.call('zscore', key, 'leash:permits'))
  return (found == 'none' or isLock) and GONE or REPLACED_BY_DATA
end
