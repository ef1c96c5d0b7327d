// Package leases tests two promises. A holder learns that it has lost its lock before anybody else gets it, under any load.
// And renewal keeps a lock through errors, reconnects, SCRIPT FLUSH and the client's own traffic, but never brings a lost one back.
package leases
