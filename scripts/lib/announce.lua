-- Tells Java's waiters, who on a Cluster listen in either of two ways. Returns whether anybody heard it.
local function announce(channel, sharded, message)
  local plain = redis.pcall('publish', channel, message)
  local inShard = sharded ~= '' and redis.pcall('spublish', channel, message)
  return type(plain) == 'number' and plain > 0 or type(inShard) == 'number' and inShard > 0
end
