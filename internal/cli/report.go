package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/leash/leash/internal/backend"
	"github.com/leash/leash/internal/cli/survey"
)

// hiddenValue stands for the value of a foreign string, which may be a secret of the application.
const hiddenValue = "(not leash's, value hidden)"

// lockJSON is a lock as --json prints it.
type lockJSON struct {
	Name      string       `json:"name"`
	NameBytes []byte       `json:"name_base64,omitempty"` // JSON cannot hold a name that is not UTF-8
	Key       string       `json:"key"`
	Kind      string       `json:"kind"`
	Locked    bool         `json:"locked"`
	Foreign   bool         `json:"foreign,omitempty"`
	Permits   int          `json:"permits,omitempty"`
	Kept      bool         `json:"kept,omitempty"`
	Leader    string       `json:"leader,omitempty"`
	Term      int64        `json:"term,omitempty"`
	TTL       int64        `json:"ttl_ms"`
	Holders   []holderJSON `json:"holders"`
	Waiters   []ownerJSON  `json:"waiters"`
}

type ownerJSON struct {
	Owner string `json:"owner"`
	Label string `json:"label"`
}

type holderJSON struct {
	ownerJSON
	Depth int       `json:"depth"`
	Asked time.Time `json:"asked,omitzero"`
}

func toJSON(lock survey.Lock) lockJSON {
	out := lockJSON{
		Name: lock.Name, Key: lock.Key, Kind: lock.Layout, Locked: lock.Locked(), Foreign: lock.Foreign, Permits: lock.Permits,
		Kept: lock.Kept(), Leader: lock.Value.Text, Term: lock.Value.Number,
		TTL: lock.TTL.Milliseconds(), Holders: []holderJSON{}, Waiters: []ownerJSON{},
	}
	if !utf8.ValidString(lock.Name) {
		out.NameBytes = []byte(lock.Name)
	}
	for _, h := range lock.Holders {
		if lock.Foreign {
			h.Owner, h.Label, h.Asked = "", "", time.Time{}
		}
		out.Holders = append(out.Holders, holderJSON{ownerJSON{h.Owner, h.Label}, h.Count, h.Asked.UTC()})
	}
	for _, owner := range lock.Waiters {
		out.Waiters = append(out.Waiters, ownerJSON{owner, backend.ParseOwner(owner).Label})
	}
	return out
}

// printLocks gives each holder a row. A lock's own columns are filled in its first.
func printLocks(locks ...survey.Lock) error {
	rows := [][]string{{"NAME", "KIND", "HOLDER", "DEPTH", "AGE", "TIME LEFT", "WAITING"}}
	for _, lock := range locks {
		row := []string{printable(lock.Name), kindOf(lock), "-", "-", "-", timeLeft(lock), strconv.Itoa(len(lock.Waiters))}
		if len(lock.Holders) == 0 {
			rows = append(rows, row)
		}
		for _, h := range lock.Holders {
			row[2], row[3], row[4] = holderName(lock, h), strconv.Itoa(h.Count), age(h)
			rows, row = append(rows, row), make([]string, len(row))
		}
	}
	return printTable(rows)
}

func kindOf(lock survey.Lock) string {
	switch {
	case lock.Kept():
		return "once (result kept)"
	case len(lock.Holders) == 0:
		return "free"
	case lock.Foreign:
		return "mutex?"
	case lock.Layout == backend.LayoutSemaphore:
		return fmt.Sprintf("semaphore %d/%d", lock.Taken(), lock.Permits)
	}
	return lock.Layout
}

// age compares two machines' clocks, so it is given in whole seconds and is never negative.
func age(h backend.Holder) string {
	if h.Asked.IsZero() {
		return "-"
	}
	return max(time.Since(h.Asked), 0).Truncate(time.Second).String()
}

func timeLeft(lock survey.Lock) string {
	switch {
	case len(lock.Holders) == 0 && !lock.Kept():
		return "-"
	case lock.TTL == 0:
		return "no expiry"
	case lock.TTL < time.Second:
		return lock.TTL.String()
	}
	return lock.TTL.Round(100 * time.Millisecond).String()
}

func holderName(lock survey.Lock, h backend.Holder) string {
	switch {
	case lock.Foreign:
		return hiddenValue
	case lock.Layout == backend.LayoutElection:
		return fmt.Sprintf("%s (id %s, term %d)", ownerName(h.Owner), printable(lock.Value.Text), lock.Value.Number)
	case lock.Layout != backend.LayoutReadWrite:
		return ownerName(h.Owner)
	case strings.HasSuffix(h.Owner, ":write"):
		return ownerName(h.Owner) + " (write)"
	}
	return ownerName(h.Owner) + " (read)"
}

// ownerName prefers the label, which Java's owners lack.
func ownerName(owner string) string {
	if label := backend.ParseOwner(owner).Label; label != "" {
		return printable(label)
	}
	return printable(strings.TrimSuffix(owner, ":write"))
}
