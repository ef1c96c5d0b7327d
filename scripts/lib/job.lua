-- A job's key is a hash whose field "kind" names its sort, and which maps its owner, if it has one, to 1.
--include queue
--include ttl

-- Returns whether the key is absent or a job of that sort. A hash that never expires is the application's own.
local function isJob(key, sort)
  local ttl = ttlOf(key)
  return ttl == -2 or ttl >= 0 and redis.pcall('hget', key, 'kind') == sort
end

-- Returns the refusal to reply, or nil if the key is free and the owner's turn has come.
local function contest(key, queue, owner, place)
  local ttl, wait = ttlOf(key), behind(queue, owner)
  if ttl ~= -2 or wait then return refuse(queue, owner, place, 'busy', ttl == -2 and wait or ttl) end
  leave(queue, owner)
end
