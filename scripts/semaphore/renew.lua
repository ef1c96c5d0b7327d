-- Extends the permits that their owners still hold. A permit whose deadline has passed is gone.
--step renew
--include clock
--include permits
return renewEach(function(semaphore, owner, lease)
  local members, deadline = permitsOf(semaphore, owner)
  if not deadline or deadline <= clock() then return notHeld(semaphore, 'zset') end
  if not scoreOf(semaphore, 'leash:permits') or hasData(semaphore) then return keepData(semaphore) end
  extend(semaphore, lease)
  deadline = math.max(deadline, clock() + lease + deadline % 1)
  for _, member in ipairs(members) do redis.call('zadd', semaphore, deadline, member) end
  return HELD
end)
