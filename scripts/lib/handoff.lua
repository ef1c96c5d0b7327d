--include clock
--include leave
--include wake

-- Makes a waiter the holder until its place's deadline, if that is live and offers it for this sort of key.
-- write(ms) puts it in. busy is passed on in the message. Returns whether it did so.
local function handOff(prefix, shard, queue, waiter, sort, busy, write)
  local deadline, heir, inShard, attempt = placeOf(queue, waiter)
  if heir ~= sort or deadline <= clock() then return false end
  leave(queue, waiter) -- a full server lets a script write on once it has written
  write(deadline - clock())
  tell(prefix, inShard and shard or '', waiter, '=' .. attempt .. ' ' .. busy .. ' ' .. waiter)
  return true
end
