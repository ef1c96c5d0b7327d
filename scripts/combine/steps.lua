-- Runs acquires and releases of one kind, whose scripts stand before this as the functions acquire and release.
-- KEYS: for each step, its lock and its queue. No lock is named twice
-- ARGV: for each step, the number of its script (1 for acquire, 2 for release), how many arguments it has, and then those
-- Reply: for each step its own reply, or "failed" if it raised an error
-- Safe to run twice, as its steps are.
local keys, args, stepKeys, replies, at = KEYS, ARGV, {}, {}, 1
for i = 1, #keys / 2 do
  local script, last = args[at] == '1' and acquire or release, at + 1 + args[at + 1]
  stepKeys[1], stepKeys[2] = keys[2 * i - 1], keys[2 * i]
  local ok, reply = pcall(script, stepKeys, {unpack(args, at + 2, last)})
  replies[i], at = ok and reply or 'failed', last + 1
end
return replies
