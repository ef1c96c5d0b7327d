package exclusion

import (
	"math"
	"testing"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestTokensRiseAfterFlushAllAndRestart(t *testing.T) {
	t.Parallel()
	f, s := StartRedis(t)
	for _, k := range Kinds(func(k Kind) bool { return k.Fenceable }) {
		last := int64(0)
		for _, loseData := range []func(){func() {}, func() {}, func() { s.Do("FLUSHALL") }, s.Restart} {
			loseData()
			token := f.Caller(f.Client(), k, k.Name, leash.Fenced()).Token()
			Between(f, "the next token of the "+k.Name, token, last+1, math.MaxInt64)
			last = token
		}
	}
}

func TestTokenFollowsTheHold(t *testing.T) {
	t.Parallel()
	f, _ := StartRedis(t)
	c := f.Client()
	tokenIn := func(h *leash.Hold, name string) int64 {
		token, ok := leash.Token(h.Context(), name)
		Equal(f, ok, token != 0)
		return token
	}
	Equal(f, tokenIn(f.Caller(c, LockKind, "plain").Lock(), "plain"), 0)

	fenced := f.Caller(c, LockKind, "n", leash.Fenced())
	outer := fenced.Lock()
	token := tokenIn(outer, "n")
	Equal(f, token > 0, true)
	Equal(f, tokenIn(outer, "other"), 0)

	inner := fenced.Under(outer.Context()).Lock()
	Equal(f, tokenIn(inner, "n"), token)
	f.OK(inner.Unlock())

	f.Exports["n"] = f.Export(outer.Context(), "n")
	Equal(f, f.Caller(f.Client(), ImporterKind, "n").Token(), token)

	f.OK(outer.Unlock())
	Equal(f, tokenIn(outer, "n"), 0)
}

func TestRedissonTokensCountInJavasKey(t *testing.T) {
	t.Parallel()
	test := func(f *Fixture) {
		const counter = "redisson_lock_token:{n}"
		own := f.Caller(f.Client(), LockKind, "n", leash.RedissonTokens())
		Equal(f, own.Token(), 1)
		Equal(f, f.NodeOf(counter).Int("INCR", counter), 2) // Java takes its turn
		Equal(f, own.Token(), 3)
		Equal(f, f.NodeOf(counter).Int("TTL", counter), -1)
	}
	f, _ := StartRedis(t)
	test(f)
	f, _ = StartCluster(t, 2, 0)
	test(f)
}
