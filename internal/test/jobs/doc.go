// Package jobs tests once and election on each kind of server.
package jobs
