-- Returns what PTTL should. Kvrocks still gives the TTL of a hash or sorted set that has lost its last element.
local function ttlOf(key)
  return redis.call('exists', key) == 1 and redis.call('pttl', key) or -2
end
