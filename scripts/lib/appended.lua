-- Returns what the application has appended to the owner's value, or nil.
local function appendedTo(owner, value)
  return value and #value > #owner and string.sub(value, 1, #owner) == owner and string.sub(value, #owner + 1) or nil
end
