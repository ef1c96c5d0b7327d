-- Extends the permits that their owners still hold. A permit whose deadline has passed is gone.
--step renew
--include clock
--include permits
return renewEach(function(semaphore, owner, lease)
  local members, deadline = permitsOf(semaphore, owner)
  if not deadline or deadline <= clock() then return notHeld(semaphore, 'zset') end
  if hasData(semaphore) then return keepData(semaphore) end
  if not scoreOf(semaphore, 'leash:permits') then return HELD_WITH_DATA end -- Another holder or the application has removed the total.
  extend(semaphore, lease)
  deadline = math.max(deadline, clock() + lease + deadline % 1)
  for _, member in ipairs(members) do redis.call('zadd', semaphore, deadline, member) end
  return HELD
end)
