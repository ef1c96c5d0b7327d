-- Makes a key last at least ms longer. It never shortens another holder's lease, and always writes, for WAIT to see.
local function extend(key, ms)
  redis.call('pexpire', key, math.max(redis.call('pttl', key), tonumber(ms)))
end
