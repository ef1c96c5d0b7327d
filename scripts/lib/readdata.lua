--include owners
-- No reader's lease is longer, in leash or by Java's default.
local LONGEST_READ = 30000

-- Returns whether a lock in read mode has the application's data. There is none if each reader has a deadline in leases, which may be nil.
local function hasReadData(lock, leases)
  if redis.call('hget', lock, 'mode') ~= 'read' then return true end
  return (not leases or redis.call('hlen', lock) - 1 ~= redis.call('zcard', leases)) and sample(lock, true).data
end
