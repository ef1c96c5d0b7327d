-- Extends the locks that their owners still hold.
--step renew
--include owners
return renewEach(function(lock, owner, lease)
  if typed('hexists', lock, owner) ~= 1 then return notHeld(lock, 'hash') end
  if redis.call('hlen', lock) > 1 and sample(lock, false).data then return keepData(lock, lease) end
  extend(lock, lease)
  return HELD
end)
