-- Needs wake. Wakes the first waiter if it writes, or else all readers ahead of the first writer.
local function wakeNext()
  for i, waiter in ipairs(first(KEYS[2], -1)) do
    local writes = string.sub(waiter, -6) == ':write'
    if i == 1 or not writes then wake(waiter) end
    if writes then return end
  end
end
