-- Puts a candidate in office if that is vacant and no live candidate is ahead, and tells the watchers.
-- The token in its reply is the term. An owner that finds its own field is granted again, and keeps its term.
-- KEYS: election, queue, fencing counter
-- Own ARGV: source of tokens, the candidate's id, the watchers' channel, the slot's hash tag or ""
--step acquire
local election, queue, counter = KEYS[1], KEYS[2], KEYS[3]
local tokenSource, id, watchersChannel, shard = ARGV[4], ARGV[5], ARGV[6], ARGV[7]
--include announce
--include extend
--include fence
--include job
--include refusal
if not isJob(election, 'election') then return {'kind', -1} end

if redis.call('hexists', election, owner) == 0 then
  local refusal = refusalFor(election, queue, owner, entry)
  if refusal then return refusal end
  local term = string.format('%.0f', nextToken(counter, tokenSource))
  redis.call('hset', election, 'kind', 'election', owner, '1', 'id', id, 'term', term)
  announce(watchersChannel, shard, '1')
end
extend(election, lease)
return tonumber(redis.call('hget', election, 'term'))
