-- Takes the owner out of office, and tells the watchers, or else out of the queue. It wakes the next candidate.
-- KEYS: election, [queue]
-- ARGV: owner, prefix of the wake channels, watchers' channel, the slot's hash tag or "", lease in ms, the owner's id
-- Reply: as lib/data.lua names them
-- Safe to run twice, and when memory is full.
local election, owner, id = KEYS[1], ARGV[1], ARGV[6]
--include announce
--include data
--include job
--include leave
--include wake
local led, reply = typed('hexists', election, owner) == 1, HELD
local term = led and string.match(redis.call('hget', election, 'term') or '', '^' .. string.rep('%d', 15) .. '%d*$') -- microseconds, as the clock gives it
if not led then
  reply = notHeld(election, 'hash')
  leave(KEYS[2], owner)
elseif jobOf(election) == 'election' and redis.call('hget', election, 'id') == id and term then
  redis.call('del', election)
else
  reply = keepData(election, ARGV[5])
  deleteOwn(election, 'kind', 'election')
  deleteOwn(election, 'id', id)
  deleteOwn(election, 'term', term)
  redis.call('hdel', election, owner)
end
if led then announce(ARGV[3], ARGV[4], '0') end
wakeFirst(ARGV[2], ARGV[4], KEYS[2], 1)
return reply
