-- Writes keys wherever this script runs, so that commands can look for them where each key belongs.
-- KEYS: keys that nobody else uses, in many slots
-- Reply: how many they are
-- Safe to run twice.
for _, key in ipairs(KEYS) do redis.call('set', key, '1', 'px', 10000) end
return #KEYS
