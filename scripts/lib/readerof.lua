-- Returns the field in which a writer counts its reads: its own name without ":write".
local function readerOf(writer)
  return string.sub(writer, 1, -7)
end
