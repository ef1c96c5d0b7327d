package engine

import (
	"errors"
	"strings"
	"testing"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/errs"
)

const someClient = "3f1c2a9e-0000-4000-8000-00000000abcd"

func FuzzDecodeExport(f *testing.F) {
	f.Add(exportedHold{key: "stock", owner: someClient + ":host#1.2", token: 7}.encode())
	f.Add("leash1.AAAA")
	f.Fuzz(func(t *testing.T, exported string) {
		decoded, err := decodeExport(exported)
		if err != nil {
			if !errors.Is(err, errs.ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		if again, err := decodeExport(decoded.encode()); err != nil || again != decoded {
			t.Fatalf("%+v came back as %+v, %v", decoded, again, err)
		}
	})
}

func FuzzExportRoundTrip(f *testing.F) {
	f.Add("stock", "host:12", uint32(0))
	f.Add(strings.Repeat("\xff", 2048), strings.Repeat("#", 256), uint32(1<<31))
	f.Fuzz(func(t *testing.T, key, label string, token uint32) {
		if key == "" || len(key) > 2048 || len(label) > 256 {
			t.Skip()
		}
		want := exportedHold{key: key, owner: backend.OwnerPrefix(someClient, label) + "18446744073709551615.3", token: int64(token), depth: 3}
		if got, err := decodeExport(want.encode()); err != nil || got != want {
			t.Fatalf("%+v came back as %+v, %v", want, got, err)
		}
	})
}
