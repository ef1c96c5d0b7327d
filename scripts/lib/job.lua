-- A job's key is a hash whose field "kind" names its sort, and which maps its owner, if it has one, to 1.
--include owners
--include ttl
--include typed

-- The other fields of each state, in order. A once's run may also be marked "forgotten".
local jobShapes = {['once held'] = 'kind', ['once'] = 'by kind result size', ['election held'] = 'id kind term'}

-- Returns a job's sort and its owner, or nil if the key is anything else. It reads no value but the kind, since one may be a result.
local function jobOf(key)
  local sort = typed('hget', key, 'kind')
  if not sort or redis.call('hlen', key) > 5 then return nil end
  local owner, others = nil, {}
  for _, field in ipairs(redis.call('hkeys', key)) do
    if not owner and makerOf(field) == 'leash' then
      owner = field
    elseif field ~= 'forgotten' then
      table.insert(others, field)
    end
  end
  table.sort(others)
  if jobShapes[owner and sort .. ' held' or sort] == table.concat(others, ' ') then return sort, owner end
end

-- Deletes a field, unless the application has given it another value.
local function deleteOwn(key, field, value)
  if redis.call('hget', key, field) == value then redis.call('hdel', key, field) end
end

-- Takes a kept result and its TTL out of a hash to which the application has added fields.
local function dropResultFromData(key)
  local by = typed('hget', key, 'by')
  if not by or makerOf(by) ~= 'leash' then return end
  redis.call('persist', key)
  local size = tonumber(redis.call('hget', key, 'size'))
  if size and redis.call('hstrlen', key, 'result') == (size > 1048576 and 0 or size) then redis.call('hdel', key, 'size', 'result') end
  deleteOwn(key, 'kind', 'once')
  redis.call('hdel', key, 'by', 'forgotten')
end

-- Returns whether the key is absent or a job of that sort. A hash that never expires is the application's own.
local function isJob(key, sort)
  local ttl = ttlOf(key)
  if ttl == -2 or ttl >= 0 and jobOf(key) == sort then return true end
  if sort == 'once' then dropResultFromData(key) end
  return false
end
