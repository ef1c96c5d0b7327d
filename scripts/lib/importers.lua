-- Needs clock. KEYS[1] is a lock, and KEYS[3] the deadlines of its importers and, from the first join, of its exporter.
local function depthOf(owner)
  return tonumber(string.match(owner, '#%d+%.(%d+)$') or 0)
end

-- Removes the dead holders, whose fields the others' renewals would keep, and returns the deadlines of the rest.
-- It goes by the hash, because an importer's deadline may have expired with its whole key.
local function sweepHolders()
  local living = {}
  for _, owner in ipairs(redis.pcall('hkeys', KEYS[1]) or {}) do
    local deadline = redis.pcall('zscore', KEYS[3], owner)
    deadline = type(deadline) == 'string' and tonumber(deadline) or depthOf(owner) > 0 and 0
    if deadline and deadline <= now then
      redis.call('hdel', KEYS[1], owner)
    elseif deadline then
      living[owner] = deadline
    end
  end
  redis.pcall('zremrangebyscore', KEYS[3], '-inf', now)
  return living
end
