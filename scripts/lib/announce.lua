-- Tells Java's waiters, who on a Cluster listen in either of two ways. Returns whether one may have heard it.
-- The channel is "" for a client that shares nothing with Java. With fair, it also calls the first waiter of an RFairLock.
local function announce(channel, shard, message, fair)
  if channel == '' then return false end
  -- That one hears only a channel of its own. Its queue lies outside the key prefix, so an ACL may deny it.
  local first = fair and redis.pcall('lindex', 'redisson_lock_queue' .. string.match(channel, ':.*'), '0')
  local called = type(first) == 'string' and announce(channel .. ':' .. first, shard, message)
  local plain = redis.pcall('publish', channel, message)
  local inShard = shard ~= '' and redis.pcall('spublish', channel, message)
  if called or type(inShard) == 'number' and inShard > 0 then return true end
  if type(plain) ~= 'number' or plain == 0 then return false end
  -- PUBLISH also counts those who watch a pattern, as Java never does. If NUMSUB is refused, Java gets the benefit of the doubt.
  local byName = redis.pcall('pubsub', 'numsub', channel)
  return type(byName) ~= 'table' or byName[2] ~= 0
end
