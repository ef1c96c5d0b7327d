package products

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
)

// startRewriter returns the address of a proxy that passes each command through rewrite, and hangs up if that gives nil.
func startRewriter(t *testing.T, target string, rewrite func(command []string) []string) string {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var workers sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); workers.Wait() })
	workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp4", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			workers.Go(func() { _, _ = io.Copy(client, server); _ = client.Close() })
			workers.Go(func() { forwardRewritten(server, bufio.NewReader(client), rewrite); _ = server.Close() })
		}
	})
	return listener.Addr().String()
}

func forwardRewritten(server io.Writer, client *bufio.Reader, rewrite func([]string) []string) {
	for {
		var count, size int
		if _, err := fmt.Fscanf(client, "*%d\n", &count); err != nil {
			return
		}
		command := make([]string, count)
		for i := range command {
			if _, err := fmt.Fscanf(client, "$%d\n", &size); err != nil {
				return
			}
			word := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(client, word); err != nil {
				return
			}
			command[i] = string(word[:size])
		}
		if command = rewrite(command); command == nil {
			return
		}
		encoded := fmt.Appendf(nil, "*%d\r\n", len(command))
		for _, word := range command {
			encoded = fmt.Appendf(encoded, "$%d\r\n%s\r\n", len(word), word)
		}
		if _, err := server.Write(encoded); err != nil {
			return
		}
	}
}
