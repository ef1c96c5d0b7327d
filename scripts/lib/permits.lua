-- A hold of k permits is k members with one score, so that every release counts it as k.
-- A deadline with a fraction marks a holder that is content with another total than its own.
--include owners
--include score

local function permitOf(owner, i)
  return i == 1 and owner or owner .. '.' .. i
end

-- Returns the members of an owner's hold, and their score.
local function permitsOf(semaphore, owner)
  local members, deadline = {}, scoreOf(semaphore, owner)
  local present = deadline
  while present do
    table.insert(members, permitOf(owner, #members + 1))
    present = scoreOf(semaphore, permitOf(owner, #members + 1))
  end
  return members, deadline
end

-- Returns whether some holder insists on the total that the semaphore has.
local function insisted(semaphore)
  local from = 1
  repeat
    local page = redis.call('zrange', semaphore, from, from + 63, 'withscores')
    for i = 2, #page, 2 do
      if tonumber(page[i]) % 1 == 0 then return true end
    end
    from = from + 64
  until #page < 128
  return false
end

local function includesData(members)
  for _, member in ipairs(members) do
    if member ~= 'leash:permits' and makerOf(member) ~= 'leash' then return true end
  end
  return false
end

-- Returns whether the application has added members to a semaphore. It looks at both ends and, if now is given, at all that
-- are due to be swept. A member in between is found when the holders around it have left.
local function hasData(semaphore, now)
  return includesData(redis.call('zrange', semaphore, 0, 1)) or includesData(redis.call('zrange', semaphore, -1, -1))
    or now and includesData(redis.call('zrangebyscore', semaphore, '-inf', now))
end
