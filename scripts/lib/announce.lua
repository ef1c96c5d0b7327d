-- Tells Java's waiters, on the channel in ARGV[3]. On a Cluster, flagged by ARGV[4], they listen in either of two ways.
-- Returns 2 if anybody heard it, else 1.
local function announce(message)
  local plain = redis.pcall('publish', ARGV[3], message)
  local sharded = ARGV[4] ~= '' and redis.pcall('spublish', ARGV[3], message)
  return (type(plain) == 'number' and plain > 0 or type(sharded) == 'number' and sharded > 0) and 2 or 1
end
