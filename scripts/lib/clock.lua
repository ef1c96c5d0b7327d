-- Returns Redis's clock since 1970, in ms and in µs. It is read once, and only if it is asked for.
-- Both values stay below 2^53, so Lua holds them exactly.
local microsRead
local function clock()
  if not microsRead then
    local time = redis.call('time')
    microsRead = tonumber(time[1]) * 1000000 + tonumber(time[2])
  end
  return math.floor(microsRead / 1000), microsRead
end
