-- Returns the i-th owner of an attempt: the first is named, and the others are a stem and consecutive serial numbers.
local function ownerAt(i, first, stem, serial)
  return i == 1 and first or stem .. string.format('%.0f', serial + i - 2)
end
