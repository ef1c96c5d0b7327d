package keys

import (
	"strings"
)

const uuidLength = 36

// OwnerPrefix, followed by a serial number, makes an owner: "<client UUID>:<label>#<serial>".
// The serial comes last so that no label can make an owner end in ":write", and the "#" tells it from Java's.
func OwnerPrefix(clientID, label string) string { return clientID + ":" + label + "#" }

// Label returns the label in an owner, or "" if leash did not make it.
func Label(owner string) string {
	end := strings.LastIndexByte(owner, '#')
	if end <= uuidLength || owner[uuidLength] != ':' {
		return ""
	}
	return owner[uuidLength+1 : end]
}
