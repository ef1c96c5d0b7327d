-- Needs clock. KEYS[1] is a lock, and KEYS[3] its importers' deadlines.
local function depthOf(importer)
  return tonumber(string.match(importer, '%.(%d+)$') or 0)
end

-- Removes the dead importers, whose fields the other holders' renewals would keep.
local function sweepImporters()
  for _, importer in ipairs(redis.call('zrangebyscore', KEYS[3], '-inf', now)) do
    redis.pcall('hdel', KEYS[1], importer)
    redis.call('zrem', KEYS[3], importer)
  end
end
