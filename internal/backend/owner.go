package backend

import (
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"
)

// Owner is how a Backend knows one acquisition, first as a waiter and then as a holder. It is a value that never changes.
// Key and Name identify the acquisition: once its holder has exported the lock, its steps come with the importers' Driver.
type Owner struct {
	Driver Driver
	Key    string
	// Name is unique among all clients, and is never used for another acquisition.
	Name string
	// CompanionOf names the owner whose attempt asked for this one too. It is "" for an owner that makes its own attempts.
	CompanionOf string
	// Depth is 0, or how many imports and nested calls lie between the lock's first holder and this owner.
	Depth int
	// Fair is true if the owner must never pass a waiter that came earlier.
	Fair bool
	// Detail is what else the Driver needs to know of the call, such as the exporter that an importer joins.
	Detail string
}

// Companion returns the i-th owner of an attempt that o makes, where the 0th is o. The scripts name them alike, in lib/companions.lua.
func (o Owner) Companion(i int) Owner {
	if i > 0 {
		o.CompanionOf, o.Name = o.Name, fmt.Sprintf("%s%03d", o.Name, i)
	}
	return o
}

// OwnerNames makes the names of one client's owners.
type OwnerNames struct {
	// Prefix comes from OwnerPrefix.
	Prefix string
	serial atomic.Int64 // serial is the last number given. It tells the time in microseconds, but always rises.
}

// Next returns a name that has never been used. It ends in the depth if that is above 0, and else in the suffix.
func (n *OwnerNames) Next(depth int, suffix string) string {
	if depth > 0 {
		suffix = "." + strconv.Itoa(depth)
	}
	for now := time.Now().UnixMicro(); ; {
		last := n.serial.Load()
		serial := max(now, last+1)
		if n.serial.CompareAndSwap(last, serial) {
			var digits [20]byte
			return n.Prefix + string(strconv.AppendInt(digits[:0], serial, 10)) + suffix
		}
	}
}

// OwnerPrefix precedes the serial number in an owner: "<client UUID>:<label>#<serial>".
// The serial comes last so that no label can make an owner end in ":write", and the "#" tells it from Java's.
func OwnerPrefix(clientID, label string) string { return clientID + ":" + label + "#" }

var ownerPattern = regexp.MustCompile(`(?s)^[0-9a-f-]{36}:(.*)#([0-9]+)(?:\.([0-9]+))?(?::write)?$`)

// ParsedOwner is what an owner's name tells.
type ParsedOwner struct {
	// Ours is true if leash made the name. Otherwise the other fields are zero.
	Ours  bool
	Label string
	Depth int
	// Asked is the time in the serial number's first 16 digits. An owner of format version 1 has fewer, and then it is zero.
	Asked time.Time
}

// ParseOwner takes any text. A depth that does not fit an int is read as the greatest that does.
func ParseOwner(name string) ParsedOwner {
	parts := ownerPattern.FindStringSubmatch(name)
	if parts == nil {
		return ParsedOwner{}
	}
	owner, serial := ParsedOwner{Ours: true, Label: parts[1]}, parts[2]
	owner.Depth, _ = strconv.Atoi(parts[3])
	if len(serial) >= 16 {
		micros, _ := strconv.ParseInt(serial[:16], 10, 64)
		owner.Asked = time.UnixMicro(micros)
	}
	return owner
}
