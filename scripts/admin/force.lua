-- Deletes a lock of any layout, whoever holds it, and wakes whoever is next.
-- KEYS: lock, [queue]
-- ARGV: expected layout, prefix of the wake channels, Java's or the watchers' channel or "", the slot's hash tag or "", [the only owners to evict...]
-- Reply: 1 if deleted; 0 if it was free, keeps a result or has other owners; -1 if the key has another layout, or may be the application's
-- NOT safe to run twice: it would evict the next owner.
--include describe
--include wake
--include announce
--include mutex
local layout, _, permits, holders = describe(KEYS[1])
if layout == 'none' then return 0 end
if layout ~= ARGV[1] then return -1 end
if layout == 'once' and #holders == 0 then return 0 end

if ARGV[5] then
  local expected = {}
  for i = 5, #ARGV do expected[ARGV[i]] = true end
  for i = 1, #holders, 2 do
    if not expected[holders[i]] then return 0 end
  end
elseif layout == 'mutex' and not isToken(holders[1]) then
  return -1
end

redis.call('del', KEYS[1])
if layout == 'read-write lock' then
  announce(ARGV[3], ARGV[4], '1')
  wakeFirst(ARGV[2], ARGV[4], KEYS[2], -1)
else
  if layout == 'lock' or layout == 'election' then announce(ARGV[3], ARGV[4], '0', layout == 'lock') end
  wakeFirst(ARGV[2], ARGV[4], KEYS[2], math.max(permits, 1))
end
return #holders > 0 and 1 or 0
