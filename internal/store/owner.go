package store

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// MostOwners is how many owners one attempt may ask for. It keeps a script to a few milliseconds.
const MostOwners = 1000

// Owner is how Redis knows one acquisition, first as a waiter and then as a holder.
// Calls of Acquire and Release for it must not overlap, nor may those of Recount.
type Owner struct {
	Form *Form
	Key  string
	Name string
	// Fair is true if Java may wait for the key, or hold it, as an RFairLock.
	Fair bool
	// Lease is the longest that it has asked for, and Detail that of its attempts.
	Lease  time.Duration
	Detail string
	// Legacy is what Release passes to its script last, to be stored.
	Legacy []string

	keys []string

	// The last call of each sort, if it was abandoned and may still be on its way.
	acquiring, counting <-chan struct{}
}

// Names makes one client's owners.
type Names struct {
	// Stem precedes the serial number.
	Stem   string
	serial atomic.Int64
}

// New returns an owner that has never been used. depth is 0, or how many imports lie between the first holder and it.
func (n *Names) New(form *Form, key string, depth int) *Owner {
	suffix := form.OwnerSuffix
	if depth > 0 {
		suffix = "." + strconv.Itoa(depth)
	}
	var digits [20]byte
	name := n.Stem + string(strconv.AppendInt(digits[:0], n.next(), 10)) + suffix
	return &Owner{Form: form, Key: key, Name: name, keys: form.Keys(key, depth)}
}

// next returns a serial number that tells the time in microseconds, and always rises.
func (n *Names) next() int64 {
	for now := time.Now().UnixMicro(); ; {
		if last := n.serial.Load(); n.serial.CompareAndSwap(last, max(now, last+1)) {
			return max(now, last+1)
		}
	}
}

// Companion returns the i-th owner of an attempt that o leads. The 0th is o. lib/company.lua names them alike.
func (o *Owner) Companion(i int) *Owner {
	if i == 0 {
		return o
	}
	return &Owner{Form: o.Form, Key: o.Key, Name: fmt.Sprintf("%s%03d", o.Name, i), Lease: o.Lease, keys: o.keys, acquiring: o.acquiring}
}

// CompanyArgs is Args for a form that admits several owners in one attempt.
func CompanyArgs(args []string, _ *Owner, ask Ask) []string {
	return append(args, strconv.Itoa(ask.Owners))
}

// Downgraded returns the owner that this one becomes in a weaker form with the same keys.
func (o *Owner) Downgraded(form *Form) *Owner {
	return &Owner{Form: form, Key: o.Key, Name: strings.TrimSuffix(o.Name, o.Form.OwnerSuffix), keys: o.keys}
}

// Exporting returns the first holder of a lock in the form of its importers. Once it has exported,
// it keeps a deadline of its own as they do, because they extend the key too.
func (o *Owner) Exporting(form *Form) *Owner {
	return &Owner{Form: form, Key: o.Key, Name: o.Name, Fair: o.Fair, Lease: o.Lease, keys: form.Keys(o.Key, 1)}
}
