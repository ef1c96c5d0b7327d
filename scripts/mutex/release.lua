-- Frees a mutex that holds the owner's value, or else takes the owner out of the queue, and hands it to whoever is next, or wakes them.
-- KEYS: mutex, [queue]
-- ARGV: owner, prefix of the wake channels, "", the slot's hash tag or "", lease in ms, [what a hand-off passes on]
-- Reply: as lib/data.lua names them
-- Safe to run twice, and when memory is full.
local mutex, queue, owner, busy = KEYS[1], KEYS[2], ARGV[1], ARGV[6]
--include typed
local value = typed('get', mutex)
local held, reply = value == owner, 1
if not held then
  --include mutex
  --include leave
  leave(queue, owner)
  local data
  reply, data = notOwned(mutex, value, owner, ARGV[5])
  if data then redis.call('set', mutex, data, 'keepttl') end
end

local first = queue and (redis.pcall('zrange', queue, '0', '0') or {})[1]
if first then
  --include handoff
  local function write(ms) redis.call('set', mutex, first, 'px', ms) end
  if busy and (held or value == false) and handOff(ARGV[2], ARGV[4], queue, first, 2, busy, write) then return reply end
  wake(ARGV[2], ARGV[4], queue, first)
end
if held then redis.call('del', mutex) end
return reply
