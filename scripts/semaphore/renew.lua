-- Extends the permits that their owners still hold.
-- KEYS: the semaphores
-- ARGV: for each semaphore, an owner and its lease in ms
-- Reply: for each, one of those that lib/data.lua names. A permit that has expired is gone
-- Safe to run twice, and when memory is full.
--include clock
--include data
--include extend
--include permits
local replies, now = {}, clock()
for i, semaphore in ipairs(KEYS) do
  local lease, members, deadline = ARGV[2 * i], permitsOf(semaphore, ARGV[2 * i - 1])
  if not deadline or deadline <= now then
    replies[i] = notHeld(semaphore, 'zset')
  elseif not scoreOf(semaphore, 'leash:permits') then
    replies[i] = HELD_WITH_DATA -- another holder has found it
  elseif hasData(semaphore) then
    replies[i] = keepData(semaphore)
  else
    replies[i] = HELD
    extend(semaphore, lease)
    deadline = math.max(deadline, now + lease + deadline % 1)
    for _, member in ipairs(members) do redis.call('zadd', semaphore, deadline, member) end
  end
end
return replies
