package exclusion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/rueidis"

	"github.com/leash/leash"
	. "github.com/leash/leash/internal/test/harness"
)

func TestMain(m *testing.M) {
	Roles["sell"] = sell
	Main(m)
}

func TestSeparateProcessesSellExactlyTheStock(t *testing.T) {
	OnEach(t, EveryServer, func(server *Fixture) {
		for _, k := range Kinds(Exclusive) { // one by one, because they keep the cores busy
			server.Run(k.Name, func(t *testing.T) {
				f := server.For(t)
				stock, sold := f.Key+"-stock", 0
				f.NodeOf(stock).Do("SET", stock, "100")
				spawn := func() *Process { return Spawn(t, "sell", f.URL, k.Name, f.Key, stock) }
				for _, seller := range []*Process{spawn(), spawn(), spawn()} {
					n, err := strconv.Atoi(Receive(f, seller.Lines))
					f.OK(err)
					sold += n
				}
				Equal(f, sold, 100)
				Equal(f, f.NodeOf(stock).Text("GET", stock), "0")
			})
		}
	})
}

// sell is a process with 40 buyers, each of whom reads the stock and then writes it. It prints how many it served.
func sell(args []string) error {
	url, k, name, stock := args[0], KindNamed(args[1]), args[2], args[3]
	options := rueidis.MustParseURL(url)
	options.DisableCache, options.ForceSingleClient = true, len(options.InitAddress) == 1
	store, storeErr := rueidis.NewClient(options)
	client, err := leash.Open(url, leash.WithLease(ShortLease))
	if err != nil || storeErr != nil {
		return errors.Join(err, storeErr)
	}
	var sold atomic.Int64
	var buyers sync.WaitGroup
	for range 40 {
		buyers.Go(func() {
			err := k.Do(context.Background(), client, name, func(ctx context.Context) error {
				left, err := store.Do(ctx, store.B().Get().Key(stock).Build()).AsInt64()
				if err != nil || left == 0 {
					return err
				}
				sold.Add(1)
				return store.Do(ctx, store.B().Set().Key(stock).Value(strconv.FormatInt(left-1, 10)).Build()).Error()
			})
			if err != nil {
				panic(err)
			}
		})
	}
	buyers.Wait()
	fmt.Println(sold.Load())
	return nil
}

// The two multi-locks share eight members, and each has one of its own.
func TestExactlyOneOfTwoRacingMultiLocksWins(t *testing.T) {
	const races = 100
	f, _ := StartRedis(t)
	f.ReportOutages()
	clients, winless := []*leash.Client{f.Client(), f.Client()}, 0
	for range races {
		var holds [2]*leash.Hold
		f.Crowd(2, func(_ context.Context, i int) (err error) {
			holds[i], err = clients[i].GetMultiLock(append(strings.Fields("k l m n o p q r"), fmt.Sprint("a", i))).TryLock(f.Ctx)
			if errors.Is(err, leash.ErrNotAcquired) {
				return nil
			}
			return err
		}).Returns(nil)
		winners := slices.DeleteFunc(holds[:], func(h *leash.Hold) bool { return h == nil })
		switch len(winners) {
		case 0:
			winless++
		case 1:
			f.OK(winners[0].Unlock())
		default:
			t.Fatal("both multi-locks hold the members that they share")
		}
	}
	// A loser that stalls can be too late in giving a member back, so a few races may have no winner.
	Between(f, "the number of races that nobody won", winless, 0, races/20)
}
