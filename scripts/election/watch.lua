-- Says who leads, unless the caller knows. It changes nothing.
-- KEYS: election
-- Own ARGV: the term that the caller knows, which is "0" for a vacancy, or "" if it knows none
-- Own reply: {"open", term, id}, with 0 and "" for a vacancy
--step acquire
local election, known = KEYS[1], ARGV[4]
--include job
if not isJob(election, 'election') then return {'kind', -1} end
local leader = redis.call('hmget', election, 'term', 'id')
local term = leader[1] or '0'
if term == known then return {'listen', math.max(ttlOf(election), -1)} end
return {'open', tonumber(term), leader[2] or ''}
