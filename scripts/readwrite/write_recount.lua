-- Sets a writer's counts for both sides, if it still holds the lock. It stays the writer until both are 0.
--step recount
--include readerof
redis.call('hset', lock, owner, exclusive == '0' and '1' or exclusive)
if shared == '0' then redis.call('hdel', lock, readerOf(owner)) else redis.call('hset', lock, readerOf(owner), shared) end
return 1
