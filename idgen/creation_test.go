package idgen_test

import (
	"testing"

	"github.com/leash/leash"
	"github.com/leash/leash/internal/test/redistest"
	"github.com/leash/leash/scripts"
)

// A counter without its marker would look like Spring's to every later client.
func TestFlushDuringCreationLeavesAUsableCounter(t *testing.T) {
	redis := redistest.Start(t)
	proxy := redistest.NewProxy(t, redis.Addr)
	next := func(url string) error {
		client, err := leash.Open(url)
		if err != nil {
			return err
		}
		defer func() { _ = client.Close() }()
		_, err = client.GetIDGenerator("orders", counts).Next(t.Context())
		return err
	}
	creating, proceed := proxy.HoldRequest(scripts.Load("sequence/advance").SHA)
	first := make(chan error)
	go func() { first <- next(proxy.URL()) }()
	<-creating
	redis.Do("FLUSHALL")
	proceed()
	if err := <-first; err != nil {
		t.Fatal(err)
	}
	if err := next(redis.URL()); err != nil {
		t.Fatal(err)
	}
}
