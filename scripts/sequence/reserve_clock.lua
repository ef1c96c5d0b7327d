-- Reserves IDs that are microseconds of the last 10 ms on Redis's clock. A counter that is
-- restored any later than that cannot lead back to them. All numbers are below 2^53.
-- KEYS[1]  the counter, a hash
-- ARGV[1]  the definition that it must hold
-- ARGV[2]  the caller's high-water mark: the counter was once this high
-- ARGV[3]  the least ID that the user asks for
-- ARGV[4]  the residue of the IDs, modulo ARGV[5]
-- ARGV[5]  the distance between IDs
-- ARGV[6]  how many are wanted
-- Reply    {"ok", first, count}      count is at least 1, and may be less than wanted
--          {"early", microseconds}   the next ID is due after so long
--          {"behind", microseconds}  the clock is so far behind the counter: it was set back
--          {"absent"}, {"foreign"}
--          {"future"}                ARGV[3] lies beyond the clock
-- Safe to run twice: the first IDs become a gap.
local key, definition = KEYS[1], ARGV[1]
local mark, least = tonumber(ARGV[2]), tonumber(ARGV[3])
local residue, stride, wanted = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local window = 10000

local kind = redis.call('type', key).ok
if kind == 'none' then return {'absent'} end
if redis.call('pttl', key) >= 0 or kind ~= 'hash' then return {'foreign'} end
local fields = redis.call('hmget', key, 'definition', 'next')
local value = fields[1] == definition and fields[2] and string.find(fields[2], '^%d+$') and tonumber(fields[2])
if not value then return {'foreign'} end

--include clock
local _, micros = clock()
local function text(number) return string.format('%d', number) end

if least > micros and least > value then return {'future'} end
if value < mark then -- Redis lost data: let new clients profit from what this one knows
  value = mark
  redis.call('hset', key, 'next', ARGV[2])
end
if value > micros then return {'behind', text(value - micros)} end

local start = math.max(value, least, micros - window)
local first = start + (residue + stride - start % stride) % stride
if first >= micros then return {'early', text(first + 1 - micros)} end

local count = math.min(wanted, math.floor((micros - 1 - first) / stride) + 1)
redis.call('hset', key, 'next', text(first + (count - 1) * stride + 1))
return {'ok', text(first), text(count)}
