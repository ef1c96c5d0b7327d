package store

import (
	"strconv"
	"sync/atomic"
)

// MostOwners is how many owners one attempt may ask for. It keeps a script to a few milliseconds.
const MostOwners = 1000

// Owner is how Redis knows one acquisition, first as a waiter and then as a holder.
// Calls of Acquire and Release for it must not overlap, nor may those of Recount.
type Owner struct {
	Form *Form
	Key  string
	Name string
	// Legacy is what Release passes to its script last, to be stored.
	Legacy []string

	names   *Names
	keys    []string
	company uint64 // the first serial number of those who may enter with it; 0 until one is asked for

	// The last call of each sort, if it was abandoned and may still be on its way.
	acquiring, counting <-chan struct{}
}

// Names makes one client's owners.
type Names struct {
	// Stem precedes the serial number.
	Stem   string
	serial atomic.Uint64
}

// New returns an owner that has never been used. depth is 0, or how many imports lie between the first holder and it.
func (n *Names) New(form *Form, key string, depth int) *Owner {
	suffix := form.OwnerSuffix
	if depth > 0 {
		suffix = "." + strconv.Itoa(depth)
	}
	return &Owner{Form: form, Key: key, Name: n.name(n.serial.Add(1), suffix), names: n, keys: form.Keys(key, depth)}
}

func (n *Names) name(serial uint64, suffix string) string {
	var digits [20]byte
	return n.Stem + string(strconv.AppendUint(digits[:0], serial, 10)) + suffix
}

// Companion returns the i-th owner of an attempt that o leads. The 0th is o.
func (o *Owner) Companion(i int) *Owner {
	if i == 0 {
		return o
	}
	name := o.names.name(o.firstCompanion()+uint64(i)-1, "") //nolint:gosec // i is positive
	return &Owner{Form: o.Form, Key: o.Key, Name: name, names: o.names, keys: o.keys, acquiring: o.acquiring}
}

// firstCompanion sets serial numbers aside, so that an attempt names any number of owners in constant space.
func (o *Owner) firstCompanion() uint64 {
	if o.company == 0 {
		o.company = o.names.serial.Add(MostOwners) - MostOwners + 1
	}
	return o.company
}

// CompanyArgs is Args for a form that admits several owners in one attempt.
func CompanyArgs(args []string, o *Owner, ask Ask) []string {
	if ask.Owners == 1 {
		return append(args, "1", "", "")
	}
	return append(args, strconv.Itoa(ask.Owners), o.names.Stem, strconv.FormatUint(o.firstCompanion(), 10))
}

// Exporting returns the first holder of a lock in the form of its importers. Once it has exported,
// it keeps a deadline of its own as they do, because they extend the key too.
func (o *Owner) Exporting(form *Form) *Owner {
	return &Owner{Form: form, Key: o.Key, Name: o.Name, names: o.names, keys: form.Keys(o.Key, 1)}
}
