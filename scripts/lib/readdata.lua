--include owners
-- No reader's lease is longer, in leash or by Java's default.
local LONGEST_READ = 30000

-- Returns whether a lock in read mode has the application's data.
-- Among many readers it spares the sample if there are as many deadlines in leases, which may be nil. The last of them look for sure.
local function hasReadData(lock, leases)
  if redis.call('hget', lock, 'mode') ~= 'read' then return true end
  local readers = redis.call('hlen', lock) - 1
  return (readers <= 8 or not leases or readers ~= redis.call('zcard', leases)) and sample(lock, true).data
end
