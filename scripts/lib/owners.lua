local function madeByLeash(owner)
  return string.find(owner, '#%d') ~= nil
end

-- Whether a hash, as HGETALL gives it, maps owners to counts. One that never expires must also have Java-like owners.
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

-- Why the hash in KEYS[1] keeps a caller out: "kind" if it is no lock, "foreign" if Java may be the one to release it, else "busy".
local function obstacle(ttl)
  local fields = redis.call('hgetall', KEYS[1])
  if not isLockHash(fields, ttl) then return 'kind' end
  for i = 1, #fields, 2 do
    if fields[i] ~= 'mode' and not madeByLeash(fields[i]) then return 'foreign' end
  end
  return 'busy'
end
