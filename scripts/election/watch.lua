-- Says who leads, unless the caller knows. It changes nothing.
-- KEYS: election
-- ARGV: three that it ignores, and the term that the caller knows: "0" for a vacancy, or "" for none
-- Reply: {"open", term, id}, with 0 and "" for a vacancy; else {"listen" | "kind", ms until the leader's lease ends or -1}
--include job
if not isJob(KEYS[1], 'election') then return {'kind', -1} end
local leader = redis.call('hmget', KEYS[1], 'term', 'id')
local term = leader[1] or '0'
if term == ARGV[4] then return {'listen', math.max(ttlOf(KEYS[1]), -1)} end
return {'open', tonumber(term), leader[2] or ''}
