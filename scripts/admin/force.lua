-- Deletes a lock of any layout, whoever holds it, and wakes whoever is next.
-- KEYS: lock, [queue]
-- ARGV: expected layout, prefix of the wake channels, the slot's hash tag or "", the kind's outside channel or "", [the only owners to evict...]
-- Reply: 1 if deleted; 0 if it was free, keeps a result or has other owners; -1 if the key has another layout, or may be the application's
-- NOT safe to run twice: it would evict the next owner.
local lock, queue, wanted, wakePrefix, shard, channel, firstOwner = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3], ARGV[4], 5
--include announce
--include describe
--include mutex
--include wake
local layout, _, permits, holders = describe(lock)
if layout == 'none' then return 0 end
if layout ~= wanted then return -1 end
if layout == 'once' and #holders == 0 then return 0 end

if #ARGV >= firstOwner then
  local expected = {}
  for i = firstOwner, #ARGV do expected[ARGV[i]] = true end
  for i = 1, #holders, 2 do
    if not expected[holders[i]] then return 0 end
  end
elseif layout == 'mutex' and not isToken(holders[1]) then
  return -1
end

redis.call('del', lock)
if layout == 'read-write lock' then
  announce(channel, shard, '1')
  wakeFirst(wakePrefix, shard, queue, -1)
else
  if layout == 'lock' or layout == 'election' then announce(channel, shard, '0', layout == 'lock') end
  wakeFirst(wakePrefix, shard, queue, math.max(permits, 1))
end
return #holders > 0 and 1 or 0
