-- Redisson 3.52 lets the hold keys of a live reader expire. Its renewals then show only in the lock's TTL, which leash's readers
-- extend too. So they leave a note of two times: the expiry that they gave the lock, and the one that it would have without them.
-- The note counts only while the lock still has that expiry. It lies beside the hold keys, and PEXPIRETIME is Redis 7's: hence pcall.
--include extend
--include holdkeys
--include owners

-- Returns the lock's expiry and the one that others than leash's readers have given it, or nil if there is no telling.
local function expiriesOf(lock)
  local expiry = redis.pcall('pexpiretime', lock)
  if type(expiry) ~= 'number' or expiry < 0 then return nil end
  local note = redis.pcall('get', besideLock(lock, 'leash:java'))
  local ours, theirs = string.match(type(note) == 'string' and note or '', '^(%d+) (%d+)$')
  return expiry, tonumber(ours) == expiry and tonumber(theirs) or expiry
end

local function noteExpiries(lock, ours, theirs)
  redis.pcall('set', besideLock(lock, 'leash:java'), string.format('%.0f %.0f', ours, theirs), 'pxat', ours)
end

-- Extends a lock in read mode for a reader that has its deadline in leases, and may share the lock with Java.
local function extendBesideJava(lock, leases, lease, now)
  local expiry, theirs
  local fields = redis.call('hlen', lock)
  if fields > 2 and fields - 1 > redis.call('zcard', leases) then expiry, theirs = expiriesOf(lock) end
  if not expiry then return extend(lock, lease) end
  -- Java's lease is no shorter than this one. With 1 ms less, even a renewal of Java's in the same ms changes the expiry.
  local ours = math.max(expiry, now + lease - 1)
  redis.call('pexpireat', lock, ours)
  if ours > expiry then noteExpiries(lock, ours, theirs) end
end

-- Returns whether a lock in read mode, in which no reader has a deadline, would have expired but for leash's readers.
local function outlivedJava(lock, now)
  local expiry, theirs = expiriesOf(lock)
  if not expiry or theirs >= now then return false end
  -- A reader that came with a lease shorter than the TTL has left only its hold keys.
  local fields = redis.call('hgetall', lock)
  for i = 1, #fields, 2 do
    local count = fields[i] == 'mode' and 0 or tonumber(fields[i + 1])
    if not count or count > 1000 or count > 0 and not makerOf(fields[i]) then return false end
    for hold = 1, count do
      local ends = redis.pcall('pexpiretime', holdKey(lock, fields[i], hold))
      if ends ~= -2 then
        if type(ends) == 'number' and ends > 0 then noteExpiries(lock, expiry, ends) end -- spares this search until then
        return false
      end
    end
  end
  return true
end
