-- Deletes a lock's fencing counter.
-- KEYS: the lock, by which a proxy routes the script, and the counter
-- Reply: 1, or 0 if there was none
-- Safe to run twice.
return redis.call('del', KEYS[2])
