-- Asks whether a latch is closed, and changes nothing.
-- KEYS: latch
-- Reply: 1 if the count is above 0, else 0
--include count
return count and tonumber(count) > 0 and 1 or 0
