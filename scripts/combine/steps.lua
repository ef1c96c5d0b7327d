-- Runs acquires and releases of one kind, whose scripts stand before this as the functions acquire and release.
-- KEYS: for each step, its lock and its queue. No lock is named twice
-- ARGV: for each step, how many arguments it has, negated for a release, and then those
-- Reply: for each step its own reply, or "failed" if it raised an error
-- Safe to run twice, as its steps are.
local keys, args, replies, at = KEYS, ARGV, {}, 1
for i = 1, #keys / 2 do
  local count, step = tonumber(args[at]), acquire
  if count < 0 then count, step = -count, release end
  local ok, reply = pcall(step, {keys[2 * i - 1], keys[2 * i]}, {unpack(args, at + 1, at + count)})
  replies[i], at = ok and reply or 'failed', at + count + 1
end
return replies
