-- Makes a key last at least ms longer. It never shortens another holder's lease, and always writes, for WAIT to see.
local function extend(key, ms)
  local left = redis.call('pttl', key)
  redis.call('pexpire', key, left > tonumber(ms) and left or ms)
end
