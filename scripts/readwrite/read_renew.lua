-- Extends the read locks that their owners still hold.
-- KEYS: for each lock, itself and its readers' deadlines
-- ARGV: for each lock, its owner and its lease in ms; then "hold keys" or ""
-- Reply: for each lock, one of those that lib/data.lua names
-- Safe to run twice, and when memory is full.
--include clock
--include data
--include javareaders
--include readdata
--include typed
local replies, now = {}, clock()
for i = 1, #KEYS, 2 do
  local lock, leases, owner, lease = KEYS[i], KEYS[i + 1], ARGV[i], ARGV[i + 1]
  local count, reply = typed('hget', lock, owner), HELD
  if not count then
    reply = notHeld(lock, 'hash')
  elseif hasReadData(lock, leases) then
    reply = keepData(lock, LONGEST_READ)
  else
    if ARGV[#KEYS + 1] ~= '' then extendBesideJava(lock, leases, lease, now) else extend(lock, lease) end
    redis.call('zadd', leases, now + lease, owner)
    extend(leases, lease)
    if ARGV[#KEYS + 1] ~= '' then setHoldKeys(lock, owner, 1, tonumber(count), lease) end
  end
  table.insert(replies, reply)
end
return replies
