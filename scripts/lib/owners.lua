-- Returns "leash" or "java" for an owner, which starts with its client's UUID and a colon. Any other text gives nil.
local function makerOf(text)
  if select(2, string.find(text, '^%x+%-%x+%-%x+%-%x+%-%x+:')) ~= 37 then return nil end
  local rest = string.sub(text, 38)
  if string.find(rest, '#%d') then return 'leash' end
  if string.find(rest, '^%-?%d+$') or string.find(rest, '^%-?%d+:write$') then return 'java' end
end

local function isMode(value)
  return value == 'read' or value == 'write'
end

-- Sorts fields and values, as HGETALL gives them, into owners of "leash" and of "java", and "data". It returns the set that it met.
-- Only a read-write lock has a mode.
local function sortsIn(fields, hasMode)
  local met = {}
  for i = 1, #fields, 2 do
    if not (hasMode and fields[i] == 'mode' and isMode(fields[i + 1])) then
      met[string.find(fields[i + 1], '^%d+$') and makerOf(fields[i]) or 'data'] = true
    end
  end
  return met
end

-- Is sortsIn for a sample of a hash, so that the cost does not grow with the readers, or with an application's fields.
local function sample(lock, hasMode)
  return sortsIn(redis.call('hscan', lock, '0', 'count', '16')[2], hasMode)
end

-- Why a hash keeps a caller out: "kind" if it is no such lock, "listen" if Java may be the one to release it, else "busy".
-- If the sample misses a reader of Java's, the last of leash's readers wakes the waiter to look again.
local function obstacle(lock, hasMode)
  local met = sample(lock, hasMode)
  return met.data and 'kind' or met.java and 'listen' or 'busy'
end
