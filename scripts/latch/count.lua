-- Reads a latch, and changes nothing.
-- KEYS: latch
-- Reply: the count as text, "0" if absent
--include count
return count or '0'
