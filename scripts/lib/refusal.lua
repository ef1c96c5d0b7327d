--include queue
--include ttl

-- Returns the refusal to reply, or nil if the key is free and no live waiter is ahead of the owner.
local function refusalFor(key, queue, owner, entry)
  local ttl, wait = ttlOf(key), behind(queue, owner)
  if ttl ~= -2 or wait then return refuse(queue, owner, entry, 'busy', ttl == -2 and wait or ttl) end
  leave(queue, owner)
end
