--include queue
--include ttl

-- Returns the refusal to reply, or nil if the key is free and the owner's turn has come.
local function contest(key, queue, owner, place)
  local ttl, wait = ttlOf(key), behind(queue, owner)
  if ttl ~= -2 or wait then return refuse(queue, owner, place, 'busy', ttl == -2 and wait or ttl) end
  leave(queue, owner)
end
