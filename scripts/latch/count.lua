-- Reads a latch, and changes nothing.
-- KEYS: latch
-- Reply: the count as text, "0" if absent, or "" if the key is no latch
--include count
local count = countOf(KEYS[1])
if count == nil then return '' end
return count or '0'
