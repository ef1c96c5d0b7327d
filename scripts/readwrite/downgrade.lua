-- Turns a writer into the only reader, and wakes the readers that wait.
-- KEYS: lock, queue, readers' deadlines
-- ARGV: the writer, prefix of the wake channels, Java's channel or "", the slot's hash tag or "", the reader, its lease in ms,
--       "hold keys" or ""
-- Reply: 1, or 0 if the writer is gone
-- Safe to run twice, and when memory is full.
local lock, leases, writer, reader, lease = KEYS[1], KEYS[3], ARGV[1], ARGV[5], ARGV[6]
--include typed
if typed('hexists', lock, writer) ~= 1 then
  return typed('hget', lock, 'mode') == 'read' and redis.call('hexists', lock, reader) or 0
end

--include announce
--include clock
--include extend
--include holdkeys
--include sides
redis.call('pexpire', lock, lease) -- a full server lets a script write on once it has written
redis.call('zadd', leases, clock() + lease, reader)
extend(leases, lease)
if ARGV[7] ~= '' then setHoldKeys(lock, reader, 1, 1, lease) end
redis.call('hset', lock, 'mode', 'read', reader, '1')
redis.call('hdel', lock, writer)
announce(ARGV[3], ARGV[4], '1')
wakeNext(ARGV[2], ARGV[4], KEYS[2])
return 1
