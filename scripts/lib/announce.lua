-- Tells Java's waiters, who on a Cluster listen in either of two ways. Returns whether one may have heard it.
-- The channel is "" for a client that shares nothing with Java.
local function announce(channel, shard, message)
  if channel == '' then return false end
  local plain = redis.pcall('publish', channel, message)
  local inShard = shard ~= '' and redis.pcall('spublish', channel, message)
  if type(inShard) == 'number' and inShard > 0 then return true end
  if type(plain) ~= 'number' or plain == 0 then return false end
  -- PUBLISH also counts those who watch a pattern, as Java never does. If NUMSUB is refused, Java gets the benefit of the doubt.
  local byName = redis.pcall('pubsub', 'numsub', channel)
  return type(byName) ~= 'table' or byName[2] ~= 0
end
