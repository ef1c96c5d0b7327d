package survey

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/leash/leash/internal/errs"
	"github.com/leash/leash/internal/keys"
	"github.com/leash/leash/internal/link"
	"github.com/leash/leash/scripts"
)

var peekScript = scripts.Load("sequence/inspect")

// striped matches the definition of a sequence with stripes, which docs/format-ids.md specifies along with their keys.
var striped = regexp.MustCompile(`(?s)^ids step=\d+ stripes=(\d{1,4}) floor=\w+ stem=(.*)$`)

// Counter is where one stripe of a sequence stands.
type Counter struct {
	Key        string `json:"key"`
	Definition string `json:"definition"` // empty for a plain counter
	Next       string `json:"next"`       // the least number that no client has reserved; empty if the key is absent
	// RewoundFrom is the height that AdvanceTo must reach, if a client has recorded that the sequence went back.
	RewoundFrom string `json:"rewound_from,omitempty"`
}

// Peek reads a sequence's counters. The first one says which others there are.
func (s *Survey) Peek(ctx context.Context, name string) ([]Counter, error) {
	first, err := s.counter(ctx, s.Prefix+name)
	if err == nil && first.Next == "" {
		err = fmt.Errorf("there is no sequence at the key %q", first.Key)
	}
	counters := []Counter{first}
	if match := striped.FindStringSubmatch(first.Definition); match != nil {
		stripes, _ := strconv.Atoi(match[1])
		for i := 1; i < stripes && err == nil; i++ {
			slot := (keys.Slot(first.Key) + i*keys.Slots/stripes) % keys.Slots
			var stripe Counter
			stripe, err = s.counter(ctx, keys.InSlot(match[2]+":leash:stripe:"+strconv.Itoa(i)+":", slot))
			counters = append(counters, stripe)
		}
	}
	return counters, errs.Wrap("peek", name, err)
}

func (s *Survey) counter(ctx context.Context, key string) (Counter, error) {
	reply, err := s.Link.Run(ctx, link.Call{Script: peekScript, Keys: []string{key}})
	if err != nil {
		return Counter{}, err
	}
	switch found, _ := reply.AsStrSlice(); {
	case len(found) == 4:
		return Counter{Key: key, Definition: found[1], Next: found[2], RewoundFrom: found[3]}, nil
	case slices.Contains(found, "absent"):
		return Counter{Key: key}, nil
	}
	return Counter{}, errors.New("the key holds something other than a sequence")
}
