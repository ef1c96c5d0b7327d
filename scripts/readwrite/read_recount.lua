-- Sets a reader's count and its hold keys, if it still holds the lock.
--step recount
redis.call('hset', lock, owner, shared)
if not withJava then return 1 end

--include holdkeys
deleteHoldKeys(lock, owner, shared + 1, tonumber(recorded))
local left = redis.pcall('pttl', holdKey(lock, owner, 1))
if type(left) == 'number' and left > 0 then setHoldKeys(lock, owner, recorded + 1, tonumber(shared), left) end
return 1
