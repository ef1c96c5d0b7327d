-- Lowers a latch's count by one, and at 0 deletes it and tells all waiters.
-- KEYS: latch, [its last opening, which exists while somebody waits]
-- ARGV: "", leash's channel, Java's channel or "", the slot's hash tag or ""
-- Reply: 1, or -1 if the key is no latch
-- NOT safe to run twice.
--include count
--include announce
local count = countOf(KEYS[1])
if count == nil then return -1 end
if count and tonumber(count) > 1 then
  redis.call('decr', KEYS[1])
elseif count then
  redis.call('del', KEYS[1])
  local opened = KEYS[2] and redis.pcall('get', KEYS[2])
  if type(opened) == 'string' then
    --include clock
    redis.pcall('set', KEYS[2], string.format('%.0f', math.max(select(2, clock()), (tonumber(opened) or 0) + 1)), 'keepttl')
  end
  announce(ARGV[3], ARGV[4], '0')
  redis.pcall('publish', ARGV[2], '0')
  if ARGV[4] ~= '' then redis.pcall('spublish', ARGV[2] .. ARGV[4], '0') end
end
return 1
