package format

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"testing"
	"time"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

// Exports of app:stock, by the stranger with the token 42, and by its unfenced importer.
const (
	goldenExport   = "leash1.AAAAAAAAACoACWFwcDpzdG9jazAwMDAwMDAwLTAwMDAtNDAwMC04MDAwLTAwMDAwMDAwMDAwMDpvbGQjNzobqbg"
	goldenReexport = "leash1.AAAAAAAAAAAACWFwcDpzdG9jazAwMDAwMDAwLTAwMDAtNDAwMC04MDAwLTAwMDAwMDAwMDAwMDpvbGQjNy4xS9TReg"
)

func TestExportString(t *testing.T) {
	onEachServer(t, func(s *store) {
		s.redis.Do("SET", "redisson_lock_token:{app:stock}", "257")
		hold := s.Lock(s.client.GetLock("stock", leash.RedissonTokens()))
		got := s.Export(hold.Context(), "stock")

		raw := []byte("\x00\x00\x00\x00\x00\x00\x01\x02" + "\x00\x09" + "app:stock" + s.holder(""))
		raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
		Equal(s, got, "leash1."+base64.RawURLEncoding.EncodeToString(raw))
	})
}

func TestGoldenExportJoins(t *testing.T) {
	onEachServer(t, func(s *store) {
		lock, ctx, wantMessages := s.client.GetLock("stock"), s.Import(s.client, goldenExport), s.overhear()
		s.Is(ErrorOf(lock.Lock(ctx)), leash.ErrLost)
		s.redis.Do("HSET", key, stranger, "1")
		s.redis.Do("PEXPIRE", key, "300000")

		since := s.micros()
		hold := s.Must(lock.Lock(ctx))
		importer := s.holder(".1")
		s.wantHash(map[string]string{stranger: "1", importer: "1"})
		s.wantKeys(key, leases)
		s.wantTTL(key, lease)
		s.wantDeadline(leases, importer, since, lease)
		Between(s, "the exporter's time left", s.score(leases, stranger)-since/1000, 240_000, 360_000)
		token, _ := leash.Token(hold.Context(), "stock")
		Between(s, "the token", token, 42, 42)

		_, cancel := s.await(ctx, lock, "app:stock:leash:queue:1:00ha", ".1")
		cancel()

		// The exporter dies, so the importer is the last to leave.
		s.redis.Do("ZADD", leases, s.in(-time.Second), stranger)
		s.enqueue(queue, second, time.Hour)
		s.OK(hold.Unlock())
		s.wantKeys(queue)
		wantMessages("redisson_lock__channel:{app:stock} 0", strangerChannel+" "+second)
	})
}

func TestImporterWrittenByHand(t *testing.T) {
	onEachServer(t, func(s *store) {
		lock := s.client.GetLock("stock")
		s.redis.Do("HSET", key, stranger, "1", stranger+".1", "1")
		s.redis.Do("PEXPIRE", key, "3600000")
		s.redis.Do("ZADD", leases, s.in(time.Hour), stranger, s.in(time.Hour), stranger+".1")
		s.Refused(s.Import(s.client, goldenExport), lock, leash.ErrNotAcquired)

		deeper := s.Must(lock.TryLock(s.Import(s.client, goldenReexport)))
		s.wantHash(map[string]string{stranger: "1", stranger + ".1": "1", s.holder(".2"): "1"})
		_, cancel := s.await(s.Import(s.client, goldenReexport), lock, "app:stock:leash:queue:2:0a1y", ".2")
		cancel()
		s.OK(deeper.Unlock())

		s.redis.Do("ZADD", leases, s.in(-time.Second), stranger+".1")
		s.Must(lock.TryLock(s.Import(s.client, goldenExport)))
		s.wantHash(map[string]string{stranger: "1", s.holder(".1"): "1"})
	})
}
