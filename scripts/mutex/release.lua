-- Deletes a mutex that holds the owner's value, or else takes the owner out of the queue, and wakes whoever is next.
-- KEYS: mutex, [queue]
-- ARGV: owner, prefix of the wake channels
-- Reply: 1 if the owner held the mutex, else 0
-- Safe to run twice, and when memory is full.
local held = redis.pcall('get', KEYS[1]) == ARGV[1]
--include leave
--include wake
if held then redis.call('del', KEYS[1]) else leave(KEYS[2], ARGV[1]) end
wakeFirst(ARGV[2], KEYS[2], 1)
return held and 1 or 0
