local function madeByLeash(owner)
  return string.find(owner, '#%d') ~= nil
end

-- Whether fields and values, as HGETALL gives them, are owners and counts. A hash that never expires must also have Java-like owners.
local function isLockHash(fields, ttl)
  for i = 1, #fields, 2 do
    if fields[i] == 'mode' then
      if fields[i + 1] ~= 'read' and fields[i + 1] ~= 'write' then return false end
    elseif not string.find(fields[i + 1], '^%d+$') or ttl == -1 and not string.find(fields[i], ':', 1, true) then
      return false
    end
  end
  return true
end

-- Why a hash keeps a caller out: "kind" if it is no lock, "listen" if Java may be the one to release it, else "busy".
-- It judges by a sample, so that its cost does not grow with the readers. The last of leash's readers wakes the waiter to look again.
local function obstacle(lock, ttl)
  local fields = redis.call('hscan', lock, '0', 'count', '16')[2]
  if not isLockHash(fields, ttl) then return 'kind' end
  for i = 1, #fields, 2 do
    if fields[i] ~= 'mode' and not madeByLeash(fields[i]) then return 'listen' end
  end
  return 'busy'
end
