--include owners
--include score

local function depthOf(owner)
  return tonumber(string.match(owner, '#%d+%.(%d+)$') or 0)
end

-- leases holds the deadlines of a lock's importers and, from the first join, of its exporter.
-- Removes the dead holders, whose fields the others' renewals would keep, and returns the deadlines of the rest.
-- It goes by the hash, because an importer's deadline may have expired with its whole key.
local function sweepHolders(lock, leases, now)
  local living = {}
  for _, owner in ipairs(redis.pcall('hkeys', lock) or {}) do
    local deadline = scoreOf(leases, owner) or makerOf(owner) and depthOf(owner) > 0 and 0
    if deadline and deadline <= now then
      redis.call('hdel', lock, owner)
    elseif deadline then
      living[owner] = deadline
    end
  end
  redis.pcall('zremrangebyscore', leases, '-inf', now) -- in a migrating slot, a key that has just been emptied gives an error
  return living
end
