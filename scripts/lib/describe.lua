--include owners
--include clock
-- Returns the layout of a key, its TTL, its permits, and its holders as owner, count, owner, count...
local function describe(key)
  local form, ttl, holders = redis.call('type', key).ok, redis.call('pttl', key), {}
  if form == 'none' then return 'none', ttl, 0, holders end
  if form == 'string' and ttl >= 0 then return 'mutex', ttl, 0, {redis.call('get', key), 1} end

  if form == 'zset' and ttl >= 0 then
    local permits = -tonumber(redis.call('zscore', key, 'leash:permits') or 0)
    if permits > 0 then
      local countAt = {}
      for _, member in ipairs(redis.call('zrangebyscore', key, clock() + 1, '+inf')) do
        local owner = string.match(member, '^(.*#%d+)%.%d+$') or member -- a further permit of that owner's
        if not countAt[owner] then
          table.insert(holders, owner)
          table.insert(holders, 0)
          countAt[owner] = #holders
        end
        holders[countAt[owner]] = holders[countAt[owner]] + 1
      end
      return 'semaphore', ttl, permits, holders
    end
  end

  local fields = form == 'hash' and redis.call('hgetall', key)
  if not fields or not isLockHash(fields, ttl) then return 'other', ttl, 0, holders end
  local layout = 'lock'
  for i = 1, #fields, 2 do
    if fields[i] == 'mode' then
      layout = 'read-write lock'
    else
      table.insert(holders, fields[i])
      table.insert(holders, fields[i + 1])
    end
  end
  return #holders > 0 and layout or 'other', ttl, 0, holders
end
