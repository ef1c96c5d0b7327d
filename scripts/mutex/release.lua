-- Frees a mutex that holds the owner's value, or else takes the owner out of the queue, and hands it to whoever is next, or wakes them.
-- KEYS: mutex, [queue]
-- ARGV: owner, prefix of the wake channels, "", the slot's hash tag or "", [what a hand-off passes on]
-- Reply: 1 if the owner held the mutex, else 0
-- Safe to run twice, and when memory is full.
local mutex, queue, owner, busy = KEYS[1], KEYS[2], ARGV[1], ARGV[5]
local value = redis.pcall('get', mutex)
local held = value == owner
if not held then
  --include leave
  leave(queue, owner)
end

local first = queue and (redis.pcall('zrange', queue, '0', '0') or {})[1]
if first then
  --include handoff
  local function write(ms) redis.call('set', mutex, first, 'px', ms) end
  if busy and (held or not value) and handOff(ARGV[2], ARGV[4], queue, first, 2, busy, write) then return held and 1 or 0 end
  wake(ARGV[2], ARGV[4], queue, first)
end
if held then redis.call('del', mutex) end
return held and 1 or 0
