-- Needs clock. KEYS[1] is a lock, and KEYS[3] its importers' deadlines.
local function depthOf(owner)
  return tonumber(string.match(owner, '#%d+%.(%d+)$') or 0)
end

-- Removes the dead importers, whose fields the other holders' renewals would keep, and returns the deadlines of the rest.
-- It goes by the hash, because a deadline may have expired with its whole key.
local function sweepImporters()
  redis.call('zremrangebyscore', KEYS[3], '-inf', now)
  local living = {}
  for _, owner in ipairs(redis.pcall('hkeys', KEYS[1]) or {}) do
    if depthOf(owner) > 0 then
      living[owner] = tonumber(redis.call('zscore', KEYS[3], owner) or '')
      if not living[owner] then redis.call('hdel', KEYS[1], owner) end
    end
  end
  return living
end
