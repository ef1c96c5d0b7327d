-- Records in one counter that its sequence went back. The caller has seen that for itself, perhaps on another stripe.
-- KEYS[1]  the counter, which may be absent
-- ARGV[1]  its definition if it counts
-- ARGV[2]  its definition if it follows the clock
-- ARGV[3]  the height that the sequence had reached
-- Reply    {"ok"}, whether or not there was anything to record
-- Safe to run twice, and late: an AdvanceTo that has passed the height wins.
local key, counted, clocked, height = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
--include sequence
--include clock
local state, definition, value, recorded = readCounter(key)

-- The counter is known to repeat no ID below this one.
local safe
if state == 'absent' then
  value, safe = '0', '0'
elseif state == 'counter' and definition == clocked then
  value, safe = '0', string.format('%d', select(2, clock()))
elseif state == 'counter' and definition == counted then
  -- A stripe's own value proves nothing: it may have gone back too, from a height that only other clients saw.
  safe = recorded or definition == '' and value or redis.call('hget', key, 'advanced') or '0'
end
if safe and below(safe, height) then recordRewind(key, counted, value, height) end
return {'ok'}
