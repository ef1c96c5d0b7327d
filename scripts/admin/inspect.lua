-- Describes a key of any type, and changes nothing.
-- KEYS: the key
-- Reply: {layout, TTL in ms as PTTL gives it, permits or 0, owner, count, owner, count...}
--        The layout is "none", "lock", "read-write lock", "mutex", "semaphore", "once", "election" or "other".
--        A once without an owner keeps a result. An election has its term and its leader's id before the owner.
--include describe
local layout, ttl, permits, holders = describe(KEYS[1])
local reply = {layout, ttl, permits}
if layout == 'election' then
  local leader = redis.call('hmget', KEYS[1], 'term', 'id')
  reply[4], reply[5] = leader[1] or '0', leader[2] or ''
end
for _, item in ipairs(holders) do table.insert(reply, item) end
return reply
