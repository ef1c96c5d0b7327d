--include typed
-- Returns a latch's count as text, false if it is absent, or nil if the key is no count.
local function countOf(latch)
  local count = typed('get', latch)
  if count and not string.find(count, '^%-?%d+$') then return nil end
  return count
end
