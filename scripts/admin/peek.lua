-- Reads a sequence's counter, and changes nothing.
-- KEYS: the counter
-- Reply: {its definition or "" for a plain one, its value}; {"", ""} if it is absent; {} if it is no counter
local form = redis.call('type', KEYS[1]).ok
if form == 'none' then return {'', ''} end
if redis.call('pttl', KEYS[1]) >= 0 then return {} end

local found = {}
if form == 'hash' then found = redis.call('hmget', KEYS[1], 'definition', 'next') end
if form == 'string' then found = {'', redis.call('getrange', KEYS[1], 0, 20)} end
return found[1] and found[2] and #found[2] <= 20 and string.find(found[2], '^%-?%d+$') and found or {}
