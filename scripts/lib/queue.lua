-- The queue of waiters in KEYS[2], which is left out while its slot migrates.
-- Each waiter has two members: its name, scored below zero by arrival, and "!" plus its name, scored by its deadline.
-- ARGV[1] is the caller, and ARGV[3] how many ms its place lasts, or 0 if it takes none.
--include clock
local queue = KEYS[2]

local function waiting(count)
  return queue and redis.call('zrangebyscore', queue, '-inf', '(0', 'limit', 0, count) or {}
end

local function leave(waiter)
  if queue then redis.call('zrem', queue, waiter, '!' .. waiter) end
end

local function dropDead()
  for _, mark in ipairs(queue and redis.call('zrangebyscore', queue, 0, now) or {}) do
    leave(string.sub(mark, 2))
  end
end

-- Whether no live waiter is ahead of the caller.
local function isFirst()
  local first = waiting(1)[1]
  if first and first ~= ARGV[1] then
    dropDead()
    first = waiting(1)[1]
  end
  return first == nil or first == ARGV[1]
end

-- Takes or renews the caller's place. Without a wait, it says when the next waiter could turn out dead.
local function refuse(reason, wait)
  if queue and ARGV[3] ~= '0' then
    local deadline = now + ARGV[3]
    if redis.call('zadd', queue, 'nx', micros - 4503599627370496, ARGV[1], deadline, '!' .. ARGV[1]) < 2 then
      redis.call('zadd', queue, deadline, '!' .. ARGV[1])
    end
    redis.call('pexpire', queue, ARGV[3])
  end
  if not wait then
    local soonest = queue and redis.call('zrangebyscore', queue, 0, '+inf', 'withscores', 'limit', 0, 1)[2]
    wait = soonest and math.max(soonest - now, 0) or -1
  end
  return {reason, wait}
end
