-- Deletes what is left of plant.lua's keys.
-- KEYS: the same keys, in the same order
-- Reply: how many were left
-- Safe to run twice.
return redis.call('del', unpack(KEYS))
