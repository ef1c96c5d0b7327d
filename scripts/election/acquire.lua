-- Puts a candidate in office if that is vacant and no live candidate is ahead, and tells the watchers.
-- KEYS: election, queue, fencing counter
-- ARGV: owner, lease in ms, ms that a place in the queue lasts or 0, source of tokens, id, watchers' channel, the slot's hash tag or ""
-- Reply: the term; else {"busy" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own field, and keeps its term.
local election, queue, owner = KEYS[1], KEYS[2], ARGV[1]
--include job
--include contest
--include extend
if not isJob(election, 'election') then return {'kind', -1} end

if redis.call('hexists', election, owner) == 0 then
  local refusal = contest(election, queue, owner, ARGV[3])
  if refusal then return refusal end
  --include fence
  --include announce
  local term = string.format('%.0f', nextToken(KEYS[3], ARGV[4]))
  redis.call('hset', election, 'kind', 'election', owner, '1', 'id', ARGV[5], 'term', term)
  announce(ARGV[6], ARGV[7], '1')
end
extend(election, ARGV[2])
return tonumber(redis.call('hget', election, 'term'))
