-- Extends the read locks that their owners still hold.
-- KEYS: for each lock, itself and its readers' deadlines
-- ARGV: for each lock, its owner and its lease in ms; then "hold keys" or ""
-- Reply: for each lock, 1, or 0 if the owner is gone
-- Safe to run twice, and when memory is full.
--include clock
--include javareaders
local held, now = {}, clock()
for i = 1, #KEYS, 2 do
  local lock, leases, owner, lease = KEYS[i], KEYS[i + 1], ARGV[i], ARGV[i + 1]
  local count = redis.pcall('hget', lock, owner)
  table.insert(held, type(count) == 'string' and 1 or 0)
  if type(count) == 'string' then
    if ARGV[#KEYS + 1] ~= '' then extendBesideJava(lock, leases, lease, now) else extend(lock, lease) end
    redis.call('zadd', leases, now + lease, owner)
    extend(leases, lease)
    if ARGV[#KEYS + 1] ~= '' then setHoldKeys(lock, owner, 1, tonumber(count), lease) end
  end
end
return held
