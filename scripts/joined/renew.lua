-- Extends the locks that importers or exporters still hold.
-- KEYS: for each lock, itself and its holders' deadlines
-- ARGV: for each lock, the owner and its lease in ms
-- Reply: for each lock, one of those that lib/data.lua names
-- Safe to run twice, and when memory is full.
--include clock
--include data
--include extend
--include owners
--include typed
local replies, now = {}, clock()
for i = 1, #KEYS, 2 do
  local lock, leases, owner, lease = KEYS[i], KEYS[i + 1], ARGV[i], tonumber(ARGV[i + 1])
  local reply = HELD
  if typed('hexists', lock, owner) ~= 1 then
    reply = notHeld(lock, 'hash')
  elseif sample(lock, false).data then
    reply = keepData(lock, math.max(lease, redis.call('pttl', leases)))
  else
    extend(lock, ARGV[i + 1])
    redis.call('zadd', leases, math.max(now + lease, tonumber(redis.call('zscore', leases, owner) or 0)), owner)
    extend(leases, ARGV[i + 1])
  end
  table.insert(replies, reply)
end
return replies
