-- Starts every recount. store.Recount.Call builds its key and arguments.
-- KEYS: lock
-- ARGV: the owner; its exclusive holds; its shared holds; "1" if the client shares locks with Java, or ""
-- Reply: 1, or 0 if the owner is gone
-- Every recount is safe to run twice, and works when memory is full.
--include typed
-- The counts stay text, because Redis is slow to format a Lua number.
local lock, owner, exclusive, shared, withJava = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4] ~= ''

local recorded = typed('hget', lock, owner)
if not recorded then return 0 end
-- This HDEL deletes nothing. It is here because a full server lets a script go on writing after its first write command.
-- Writing the TTL back would do that too, but could move the expiry that lib/javareaders.lua has noted.
redis.call('hdel', lock, owner .. '!')
