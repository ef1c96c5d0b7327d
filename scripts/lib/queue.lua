-- The queue of waiters in KEYS[2], which is left out while its slot migrates.
-- Each waiter has two members: its name, scored below zero by arrival, and "!" plus its name, scored by its deadline.
-- ARGV[1] is the caller, and ARGV[3] how many ms its place lasts, or 0 if it takes none.
local queue = KEYS[2]

-- Redis's clock in ms and in µs. A waiter whose turn has come does not pay for reading it.
local millisRead, microsRead
local function clock()
  if not millisRead then
    --include clock
    millisRead, microsRead = now, micros
  end
  return millisRead, microsRead
end

local function leave(waiter)
  if queue then redis.call('zrem', queue, waiter, '!' .. waiter) end
end

local function dropDead()
  for _, mark in ipairs(queue and redis.call('zrangebyscore', queue, '0', (clock())) or {}) do
    leave(string.sub(mark, 2))
  end
end

-- Returns nil if no live waiter is ahead of the caller, else the ms until the first one could turn out dead.
local function behind()
  while queue do
    local first = redis.call('zrange', queue, '0', '0')[1]
    if first == nil or first == ARGV[1] then return nil end
    local left = (redis.call('zscore', queue, '!' .. first) or 0) - clock()
    if left > 0 then return left end
    leave(first)
    dropDead()
  end
  return nil
end

-- Takes or renews the caller's place. Without a wait, it says when the next waiter could turn out dead.
local function refuse(reason, wait)
  if queue and ARGV[3] ~= '0' then
    local now, micros = clock()
    local deadline = now + ARGV[3]
    if redis.call('zadd', queue, 'nx', micros - 4503599627370496, ARGV[1], deadline, '!' .. ARGV[1]) < 2 then
      redis.call('zadd', queue, deadline, '!' .. ARGV[1])
      dropDead()
    end
    redis.call('pexpire', queue, ARGV[3])
  end
  if not wait then
    local soonest = queue and redis.call('zrangebyscore', queue, '0', '+inf', 'withscores', 'limit', '0', '1')[2]
    wait = soonest and math.max(soonest - clock(), 0) or -1
  end
  return {reason, wait}
end
