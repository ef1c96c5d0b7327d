-- Deletes a once's kept result, and leaves a run alone.
-- KEYS: once
-- Reply: 1 if there was a result, 0 if not, -1 if the key is no once
-- NOT safe to run twice: it would drop the next result.
--include job
if not isJob(KEYS[1], 'once') then return -1 end
return redis.call('hexists', KEYS[1], 'size') == 1 and redis.call('del', KEYS[1]) or 0
