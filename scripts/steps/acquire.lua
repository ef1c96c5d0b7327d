-- Starts every acquire. store.Attempt.Call builds these arguments, and a kind's own follow from ARGV[4].
-- ARGV: the owner; its lease in ms; for how many ms its queue entry lasts, with flags in the fraction, or "0" if it takes none
-- Reply: a number                     one owner is granted, and this is its fencing token, or 0
--        {"granted", n}               the owner and its first n - 1 companions are granted
--        {"open", number, [text]}     all may go on, with nothing to hold
--        {"busy" | "listen", ms}      not yet. The obstacle expires in so many ms, or -1 if that is unknown.
--                                     After "listen", the only news of its end may come on the kind's outside channel.
--        {"kind", -1}                 the key holds something else
-- Every acquire is safe to run twice.
local owner, lease, entry = ARGV[1], ARGV[2], ARGV[3]
