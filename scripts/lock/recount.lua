-- Sets an owner's count, if it still holds the lock.
--step recount
redis.call('hset', lock, owner, exclusive)
return 1
