-- Reads a latch, and changes nothing.
-- KEYS: latch
-- Reply: {1, the count as text, which is "0" if absent}, or -1 if the key is no latch
local latch = KEYS[1]
--include count
--include long
local count = countOf(latch)
if count == nil or select(2, longOf(latch)) then return -1 end
return {1, count or '0'}
