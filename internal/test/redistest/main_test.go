package redistest

import (
	"reflect"
	"testing"

	"github.com/redis/rueidis"

	"github.com/leash/leash/internal/test/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s = %v, want %v", what, got, want)
	}
}

// setThrough writes key with an ordinary client, to show that url is usable.
func setThrough(t *testing.T, url, key string, adjust func(*rueidis.ClientOption)) {
	t.Helper()
	option := rueidis.MustParseURL(url)
	if adjust != nil {
		adjust(&option)
	}
	client, err := rueidis.NewClient(option)
	equal(t, "dial error", err, nil)
	defer client.Close()
	equal(t, "SET error", client.Do(t.Context(), client.B().Set().Key(key).Value("1").Build()).Error(), nil)
}
