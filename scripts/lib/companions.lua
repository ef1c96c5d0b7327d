-- Returns the i-th owner of an attempt. Those after the first are its companions, which add three digits to its name.
local function ownerAt(first, i)
  return i == 1 and first or first .. string.format('%03d', i - 1)
end
