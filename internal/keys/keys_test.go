package keys_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/test/redistest"
)

// randomKeys are distinct, and rich in the braces that decide a slot.
func randomKeys(count int) map[string]bool {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"{", "{", "}", "}", "{}", "a", "b", ":", " ", "\x00", "订单"}
	all := map[string]bool{strings.Repeat("{", errs.MaxName): true}
	for len(all) < count {
		var key strings.Builder
		for range 1 + random.IntN(8) {
			if random.IntN(5) == 0 {
				key.WriteByte(byte(random.IntN(256)))
			} else {
				key.WriteString(pieces[random.IntN(len(pieces))])
			}
		}
		all[key.String()] = true
	}
	return all
}

func ownSideKeys(key string) []string {
	return []string{keys.Queue(key), keys.Leases(key), keys.ImportQueue(key, 1), keys.ImportQueue(key, 2)}
}

func TestSlotsAgreeWithRedis(t *testing.T) {
	server := redistest.Start(t, "--cluster-enabled", "yes")
	slotOf := func(key string) int { return int(server.Int("CLUSTER", "KEYSLOT", key)) }
	for key := range randomKeys(2000) {
		slot := slotOf(key)
		if got := keys.Slot(key); got != slot {
			t.Fatalf("Slot(%q) = %d, but Redis says %d", key, got, slot)
		}
		// A prefix is a part of the key, and may end inside a hash tag.
		prefix := key[:len(key)/2]
		for _, side := range append(ownSideKeys(key), keys.RedissonFence(key, true), keys.Fence(prefix, key, true)) {
			if got := slotOf(side); got != slot {
				t.Fatalf("%q is in slot %d, but its side key %q in %d", key, slot, side, got)
			}
		}
	}
}

func TestSideKeysAreDistinctAndKeepThePrefix(t *testing.T) {
	owners := map[string]string{}
	for key := range randomKeys(20_000) {
		for _, side := range ownSideKeys(key) {
			if other, taken := owners[side]; taken || !strings.HasPrefix(side, key) {
				t.Fatalf("the side key %q of %q lacks its prefix, or is also that of %q", side, key, other)
			}
			owners[side] = key
		}
	}
}

func TestInSlotReachesEverySlot(t *testing.T) {
	for _, base := range []string{"", "a", "{", "}{", "a{}b"} {
		for slot := range keys.Slots {
			if key := keys.InSlot(base, slot); keys.Slot(key) != slot {
				t.Fatalf("InSlot(%q, %d) = %q, which is in slot %d", base, slot, key, keys.Slot(key))
			}
		}
	}
}
