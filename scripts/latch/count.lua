-- Reads a latch, and changes nothing.
-- KEYS: latch
-- Reply: the count as text, "0" if absent
--include count
local count, wrong = countOf(KEYS[1])
if wrong then return wrong end
return count or '0'
