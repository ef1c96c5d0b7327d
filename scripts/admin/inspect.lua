-- Describes a key of any type, and changes nothing.
-- KEYS: the key
-- Reply: {layout, TTL in ms as PTTL gives it, a semaphore's total or 0, an election's term or "0", its leader's id or "", owner, count, owner, count...}
--        The layout is "none", "lock", "read-write lock", "mutex", "semaphore", "once", "election" or "other".
--        A once without an owner keeps a result.
local key = KEYS[1]
--include describe
local layout, ttl, permits, holders = describe(key)
local leader = layout == 'election' and redis.call('hmget', key, 'term', 'id') or {}
local reply = {layout, ttl, permits, leader[1] or '0', leader[2] or ''}
for _, item in ipairs(holders) do table.insert(reply, item) end
return reply
