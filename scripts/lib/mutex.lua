--include data

-- Any string with a TTL keeps a mutex's callers out, but only a unique token shows that it is a lock, and no counter or cached value.
local function isToken(value)
  return #value >= 20 and not string.find(string.sub(value, 1, 20), '[^%w+/_-]') and not string.find(value, '^%-?%d+$')
end

-- Returns the reply for a mutex whose value is not the owner, and what the application has appended to the owner, if it has.
local function notOwned(mutex, value, owner, lease)
  if value and string.sub(value, 1, #owner) == owner then return keepData(mutex, lease), string.sub(value, #owner + 1) end
  return value and not isToken(value) and REPLACED_BY_DATA or notHeld(mutex, 'string')
end
