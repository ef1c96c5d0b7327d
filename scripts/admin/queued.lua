-- Says whether anybody is in a lock's queue.
-- KEYS: the lock, by which a proxy routes the script, and its queue
-- Reply: 1 or 0
-- Safe to run twice: it writes nothing.
return redis.call('exists', KEYS[2])
