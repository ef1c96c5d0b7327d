-- Asks whether a latch is closed, and changes nothing.
-- KEYS: latch
-- Reply: {"listen", -1} if the count is above 0, else {"open", 0}
--include count
local count, wrong = countOf(KEYS[1])
if wrong then return wrong end
return count and tonumber(count) > 0 and {'listen', -1} or {'open', 0}
