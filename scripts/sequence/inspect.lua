-- Says what a key holds, as far as sequences are concerned.
-- KEYS[1]  the key
-- Reply    {"absent"}
--          {"plain"}                 a string that holds an integer
--          {"defined", definition}   the hash of a sequence
--          {"expiring"}              anything with a TTL
--          {"foreign"}               anything else
-- Safe to run twice: it writes nothing.
local key = KEYS[1]
local kind = redis.call('type', key).ok
if kind == 'none' then return {'absent'} end
if redis.call('pttl', key) >= 0 then return {'expiring'} end

if kind == 'string' then
  local value = redis.call('get', key)
  if value == '0' or string.find(value, '^%-?[1-9]%d*$') then return {'plain'} end
elseif kind == 'hash' then
  local definition = redis.call('hget', key, 'definition')
  if definition then return {'defined', definition} end
end
return {'foreign'}
