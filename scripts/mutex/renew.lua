-- Extends the mutexes that their owners still hold.
--step renew
--include mutex
return renewEach(function(mutex, owner, lease)
  local value = typed('get', mutex)
  if value ~= owner then return (notOwned(mutex, value, owner, lease)) end
  extend(mutex, lease)
  return HELD
end)
