-- Tells Java's waiters, on the channel in ARGV[3]. On a Cluster, flagged by ARGV[4], they listen in either of two ways.
local function announce(message)
  redis.pcall('publish', ARGV[3], message)
  if ARGV[4] ~= '' then redis.pcall('spublish', ARGV[3], message) end
end
