package keys

import (
	"regexp"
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
