--include job
--include clock
--include permits

-- Returns the layout of a key, its TTL, its permits, and its holders as owner, count, owner, count...
local function describe(key)
  local form, ttl, holders = redis.call('type', key).ok, redis.call('pttl', key), {}
  if form == 'none' then return 'none', ttl, 0, holders end
  if form == 'string' and ttl >= 0 then return 'mutex', ttl, 0, {redis.call('get', key), 1} end

  if form == 'zset' and ttl >= 0 then
    local permits = -tonumber(redis.call('zscore', key, 'leash:permits') or 0)
    if permits > 0 and not hasData(key, clock()) then
      local countAt = {}
      for _, member in ipairs(redis.call('zrangebyscore', key, clock() + 1, '+inf')) do
        if makerOf(member) ~= 'leash' then return 'other', ttl, 0, {} end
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

  if form ~= 'hash' then return 'other', ttl, 0, holders end
  local sort, owner = jobOf(key)
  if sort and ttl >= 0 then return sort, ttl, 0, owner and {owner, 1} or holders end

  -- The sample spares reading all of an application's large hash.
  local fields = not sample(key, true).data and redis.call('hgetall', key)
  if not fields or sortsIn(fields, true).data then return 'other', ttl, 0, holders end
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
