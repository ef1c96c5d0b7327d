--include typed
-- Returns a member's score, or nil if it has none or the key is no sorted set. Redis gives Lua a string, and Dragonfly a number.
local function scoreOf(key, member)
  local score = typed('zscore', key, member)
  return score and tonumber(score) or nil
end
