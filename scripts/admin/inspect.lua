-- Describes a key of any type, and changes nothing.
-- KEYS: the key
-- Reply: {layout, TTL in ms as PTTL gives it, permits or 0, owner, count, owner, count...}
--        The layout is "none", "lock", "read-write lock", "mutex", "semaphore" or "other".
--include describe
local layout, ttl, permits, holders = describe(KEYS[1])
local reply = {layout, ttl, permits}
for _, item in ipairs(holders) do table.insert(reply, item) end
return reply
