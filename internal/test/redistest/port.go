package redistest

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports, and the cluster bus ports above them, stay below 32768, where the
// kernel starts to pick ports for outgoing connections.
const (
	host      = "127.0.0.1"
	firstPort = 12000
	portCount = 10000
	busOffset = 10000
)

func hostPort(port int) string {
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// reservePort returns a free TCP port that no other user of this package, in
// any process, will pick before the test ends. The reservation is the UDP port
// of the same number, so it holds while the server is down and cannot outlive
// a crashed test.
func reservePort(tb testing.TB) int {
	tb.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		claim, err := net.ListenPacket("udp4", hostPort(port))
		if err != nil {
			continue
		}
		if portFree(port) && portFree(port+busOffset) {
			tb.Cleanup(func() { _ = claim.Close() })
			return port
		}
		_ = claim.Close()
	}
	tb.Fatal("found no free port on loopback")
	return 0
}

func portFree(port int) bool {
	listener, err := net.Listen("tcp4", hostPort(port))
	return err == nil && listener.Close() == nil
}
