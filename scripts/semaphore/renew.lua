-- Extends the permits that their owners still hold.
-- KEYS: the semaphores
-- ARGV: for each semaphore, an owner and its lease in ms
-- Reply: for each, 1, or 0 if the permit is gone or has expired
-- Safe to run twice, and when memory is full.
--include clock
--include extend
--include permits
local held, now = {}, clock()
for i, semaphore in ipairs(KEYS) do
  local lease, members, deadline = ARGV[2 * i], permitsOf(semaphore, ARGV[2 * i - 1])
  held[i] = deadline and deadline > now and 1 or 0
  if held[i] == 1 then
    extend(semaphore, lease)
    deadline = math.max(deadline, now + lease + deadline % 1)
    for _, member in ipairs(members) do redis.call('zadd', semaphore, deadline, member) end
  end
end
return held
