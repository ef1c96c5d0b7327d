-- Deletes an atomic long.
-- KEYS[1]  the counter
-- Reply    the value found, as text, or nil if it was absent. WRONGTYPE, with nothing changed, if it is no int64
-- NOT safe to run twice.
local key = KEYS[1]
--include long
local found, wrong = longOf(key)
if wrong then return wrong end
if found then redis.call('del', key) end
return found
