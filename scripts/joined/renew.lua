-- Extends the locks that importers or exporters still hold, and their own deadlines.
--step renew
--include clock
--include owners
return renewEach(function(lock, owner, lease, leases)
  if typed('hexists', lock, owner) ~= 1 then return notHeld(lock, 'hash') end
  if sample(lock, false).data then return keepData(lock, math.max(tonumber(lease), redis.call('pttl', leases))) end
  extend(lock, lease)
  redis.call('zadd', leases, math.max(clock() + lease, tonumber(redis.call('zscore', leases, owner) or 0)), owner)
  extend(leases, lease)
  return HELD
end)
