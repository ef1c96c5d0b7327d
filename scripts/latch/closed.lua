-- Asks whether a latch is closed. If so, it has the next opening recorded for as long as a queue entry would last,
-- because the waiter may look again too late to see that opening.
-- KEYS: latch, [its last opening]
-- Own reply: {"listen", -1, [when the latch last opened in µs, or "0"]}
--step acquire
local latch, opening = KEYS[1], KEYS[2]
--include count
local count = countOf(latch)
if count == nil then return {'kind', -1} end
if not count or tonumber(count) <= 0 then return {'open', 0} end
if not opening then return {'listen', -1} end
local opened = redis.call('get', opening) or '0'
redis.pcall('set', opening, opened, 'px', math.floor(tonumber(entry))) -- A server that takes no writes can still be waited on.
return {'listen', -1, opened}
