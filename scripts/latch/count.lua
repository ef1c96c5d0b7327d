-- Reads a latch, and changes nothing.
-- KEYS: latch
-- Reply: {1, the count as text, which is "0" if absent}, or -1 if the key is no latch
--include count
local count = countOf(KEYS[1])
if count == nil or math.abs(tonumber(count or 0)) > 2 ^ 63 then return -1 end
return {1, count or '0'}
