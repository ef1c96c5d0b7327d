-- Redis's clock since 1970. Both values stay below 2^53, so Lua holds them exactly.
local time = redis.call('time')
local micros = tonumber(time[1]) * 1000000 + tonumber(time[2])
local now = math.floor(micros / 1000)
