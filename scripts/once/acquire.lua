-- Returns a once's kept result, or else starts a run if none is under way and no live waiter is ahead.
-- KEYS: once, [queue, [fencing counter]]
-- ARGV: owner, lease in ms, ms that a place in the queue lasts or 0, source of tokens or ""
-- Reply: the token, or 0 if unfenced; {"open", the result's size, the result or "" if it was too large};
--        else {"busy" | "kind", ms until the obstacle expires or -1}
-- Safe to run twice: the owner finds its own field.
local once, queue, owner = KEYS[1], KEYS[2], ARGV[1]
--include job
--include contest
if not isJob(once, 'once') then return {'kind', -1} end

local kept = redis.call('hmget', once, 'size', 'result', owner, 'forgotten')
if kept[1] and kept[4] then
  redis.call('del', once) -- a release that does not know the mark has stored a result beside it
elseif kept[1] then
  leave(queue, owner)
  return {'open', tonumber(kept[1]), kept[2]}
end
local refusal = not kept[3] and contest(once, queue, owner, ARGV[3])
if refusal then return refusal end

--include extend
--include fence
local token = KEYS[3] and nextToken(KEYS[3], ARGV[4]) or 0
redis.call('hset', once, 'kind', 'once', owner, '1')
extend(once, ARGV[2])
return token
