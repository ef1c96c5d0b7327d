-- Lowers a latch's count by one, and at 0 deletes it and tells all waiters.
-- KEYS: latch, [its last opening, which exists while somebody waits]
-- ARGV: leash's channel, the slot's hash tag or "", Java's channel or ""
-- Reply: 1, or -1 if the key is no latch
-- NOT safe to run twice.
local latch, opening, channel, shard, javaChannel = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]
--include announce
--include clock
--include count
local count = countOf(latch)
if count == nil then return -1 end
if count and tonumber(count) > 1 then
  redis.call('decr', latch)
elseif count then
  redis.call('del', latch)
  local opened = opening and redis.pcall('get', opening)
  if type(opened) == 'string' then
    redis.pcall('set', opening, string.format('%.0f', math.max(select(2, clock()), (tonumber(opened) or 0) + 1)), 'keepttl')
  end
  announce(javaChannel, shard, '0')
  redis.pcall('publish', channel, '0')
  if shard ~= '' then redis.pcall('spublish', channel .. shard, '0') end
end
return 1
