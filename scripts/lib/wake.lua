-- Waking waiters. ARGV[2] is the prefix of the clients' own channels. An ACL may deny any channel, hence pcall.
local function first(queue, count)
  if not queue then return {} end
  if count == 1 then return redis.call('zrange', queue, '0', '0') end
  return redis.call('zrangebyscore', queue, '-inf', '(0', 'limit', '0', count)
end

local function wake(waiter)
  redis.pcall('publish', ARGV[2] .. string.sub(waiter, 1, 36), waiter)
end

local function wakeFirst(queue, count)
  for _, waiter in ipairs(first(queue, count)) do wake(waiter) end
end

-- Takes ARGV[1] out of the queue in KEYS[2].
local function leave()
  if KEYS[2] then redis.call('zrem', KEYS[2], ARGV[1], '!' .. ARGV[1]) end
end
