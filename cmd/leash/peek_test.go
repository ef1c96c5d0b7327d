package main

import (
	"slices"
	"strconv"
	"testing"

	. "github.com/leash/leash/internal/test/harness"
)

func TestPeekFindsEveryCounterAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := anySite(t)
	s.addApplicationKeys()
	s.run(0, "id", "plain", "--start", "1", "-n", "3")
	s.run(0, "id", "{striped}", "--stripes", "3", "--step", "2", "-n", "6")
	s.run(0, "id", "clock")
	s.run(0, "id", "orders", "--order")
	s.Do("SET", "expiring", "31415", "EX", "3600") // an AtomicLong, or just as well somebody's secret
	s.Do("SET", "lost", "rewound from 1001 to 15")
	before := s.Keys()

	s.run(0, "id", "plain", "--peek").printed(`^plain +4 +plain$`)
	s.run(0, "id", "clock", "--peek").printed(`^clock +\d{16} +ids .*floor=clock$`)
	s.run(0, "id", "orders", "--peek").printed(`^orders +\d{16} +orders `)
	s.run(0, "id", "lost", "--peek").printed(`^lost +15 \(rewound from 1001\) +plain$`)
	s.run(0, "id", "lost", "--peek", "--json").printed(`"rewound_from": ?"1001"`)
	var peeked []string
	for _, c := range decode[[]struct{ Key, Next string }](s.run(0, "id", "{striped}", "--peek", "--json")) {
		peeked = append(peeked, c.Key)
		Equal(t, c.Next, strconv.FormatInt(s.Int("HGET", c.Key, "next"), 10))
	}
	Equal(t, len(slices.Compact(peeked)), 3)
	s.run(1, "id", "absent", "--peek").printed(`no sequence at the key "absent"`)
	s.run(1, "id", "session", "--peek").printed("other than a sequence").hid("hunter2")
	s.run(1, "id", "expiring", "--peek").printed("other than a sequence").hid("31415")
	s.run(64, "id", "plain", "--peek", "--advance-to", "9")
	EqualSlices(t, s.Keys(), before...)
	s.run(0, "id", "plain").printed("^4$")
}
