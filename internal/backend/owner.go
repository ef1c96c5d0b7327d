package backend

import (
	"regexp"
	"strconv"
	"time"
)

// OwnerPrefix precedes the serial number in an owner: "<client UUID>:<label>#<serial>".
// The serial comes last so that no label can make an owner end in ":write", and the "#" tells it from Java's.
func OwnerPrefix(clientID, label string) string { return clientID + ":" + label + "#" }

var ownerPattern = regexp.MustCompile(`(?s)^[0-9a-f-]{36}:(.*)#([0-9]+(?:\.[0-9]+)?)(?::write)?$`)

// Label returns the label in an owner, or "" if leash did not make it.
func Label(owner string) string {
	if parts := ownerPattern.FindStringSubmatch(owner); parts != nil {
		return parts[1]
	}
	return ""
}

// Serial returns the serial number in an owner, and whether leash made the owner.
func Serial(owner string) (string, bool) {
	if parts := ownerPattern.FindStringSubmatch(owner); parts != nil {
		return parts[2], true
	}
	return "", false
}

// Asked returns the time that an owner's serial number tells, or zero. The first 16 digits are microseconds since 1970.
// The first release counted from 1, and so never had that many.
func Asked(owner string) time.Time {
	const digits = 16
	serial, _ := Serial(owner)
	micros, err := strconv.ParseInt(serial[:min(len(serial), digits)], 10, 64)
	if err != nil || len(serial) < digits {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
