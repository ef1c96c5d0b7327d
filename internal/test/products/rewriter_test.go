package products

import (
	"testing"

	"github.com/leash/leash/internal/test/redistest"
)

// startRewriter returns the address of a proxy that passes each command through rewrite, and hangs up if that gives nil.
func startRewriter(t *testing.T, target string, rewrite func(command []string) []string) string {
	return redistest.Imitate(t, func(conn *redistest.Conn, command redistest.Command) []byte {
		if command = rewrite(command); command == nil {
			conn.Forward(target, redistest.Command{"QUIT"})
			return nil
		}
		return conn.Pass(target, command)
	}).Addr
}
