-- Extends the permits that their owners still hold.
-- KEYS: the semaphores
-- ARGV: for each semaphore, an owner and its lease in ms
-- Reply: for each, 1, or 0 if the permit is gone or has expired
-- Safe to run twice, and when memory is full.
--include clock
--include extend
--include score
local held, now = {}, clock()
for i, semaphore in ipairs(KEYS) do
  local owner, lease = ARGV[2 * i - 1], ARGV[2 * i]
  local deadline = scoreOf(semaphore, owner)
  held[i] = deadline and deadline > now and 1 or 0
  if held[i] == 1 then
    extend(semaphore, lease)
    redis.call('zadd', semaphore, math.max(deadline, now + lease), owner)
  end
end
return held
