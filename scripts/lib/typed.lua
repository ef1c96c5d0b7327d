-- Runs a command on a key that may have another type, and returns nil if it has.
-- Any other refusal, such as READONLY, stops the script, so that the client can repeat it.
local function typed(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if not string.find(reply.err, 'WRONGTYPE') then return redis.call(...) end
end
