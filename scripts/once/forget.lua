-- Deletes a once's kept result, or marks the run that is under way, so that its result is not stored.
-- KEYS: once
-- Reply: 1 if there was a result or a run, 0 if not, -1 if the key is no once
-- NOT safe to run twice: it would drop the next result. It works when memory is full.
local once = KEYS[1]
--include job
if not isJob(once, 'once') then return -1 end
if not select(2, jobOf(once)) then return redis.call('del', once) end
redis.call('hdel', once, 'forgotten') -- a full server lets a script write on after a write command
redis.call('hset', once, 'forgotten', '1')
return 1
