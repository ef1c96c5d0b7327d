-- Extends the runs and offices that their owners still hold.
--step renew
--include job
return renewEach(function(job, owner, lease)
  if typed('hexists', job, owner) ~= 1 then return notHeld(job, 'hash') end
  if not jobOf(job) then return keepData(job, lease) end
  extend(job, lease)
  return HELD
end)
