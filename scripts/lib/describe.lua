--include owners
--include clock
local jobFields = {kind = true, id = true, term = true, by = true, size = true, result = true}

-- Returns a job's sort and its owner, or nil. It reads only the names of the other fields, since one holds a result.
local function describeJob(key)
  local sort, holders = redis.call('hget', key, 'kind'), {}
  if sort ~= 'once' and sort ~= 'election' or redis.call('hlen', key) > 4 then return end
  for _, field in ipairs(redis.call('hkeys', key)) do
    if not jobFields[field] then
      if holders[1] or not madeByLeash(field) then return end
      holders = {field, 1}
    end
  end
  if holders[1] or sort == 'once' and redis.call('hexists', key, 'size') == 1 then return sort, holders end
end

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

  if form == 'hash' and ttl >= 0 then
    local sort, owner = describeJob(key)
    if sort then return sort, ttl, 0, owner end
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
